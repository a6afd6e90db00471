"""Every number by which the strategy decides. Costs and work are in instructions, and times are in seconds."""

# The cost model.
INSTRUCTION_SECONDS = 10e-9  # what CPython takes for an average instruction
COUNTING_COST = 4  # a gate that counts makes one call of C at each pass
ENTRY_COST = 22  # a native region checks the thread and reads the frame before it starts
BYTECODE_ENTRY_COST, ASSUMPTION_COST = 2000, 350  # behind a gate, Python code does that, and checks each assumption
FRONT_ENTRY_COST = 800  # a front that has a loop or a call has Python code make the run ready
BOX_COST, BUILD_COST = 2, 8  # of a number and of another object, which a region leaves in its frame at a yield
EXIT_COST = 2500  # Python code has to rebuild each frame that an exit leaves
UNWINDING_COST = 25  # a region takes so much longer than CPython for each frame that a real exception reaches
INSTRUCTIONS_PER_STEP = 2.5  # for each one that the observer counts; the others only move values
CALLEE_WORK = 25  # stands for a callee that has not been observed; a hot one speaks for itself
ARRAY_CALL_WORK = 150  # what NumPy takes for an operation, however small its arrays are
ELEMENTS_PER_INSTRUCTION = 20  # that NumPy's loops get through
NATIVE_SAVING, BYTECODE_SAVING = 0.9, 0.25  # the part of its work that a region saves
LOADING_SECONDS = 0.5  # importing the compiler and LLVM
COMPILING_SECONDS = 0.2  # observing and compiling a small region
OPERATION_SECONDS = 0.4e-3  # capturing an operation of a larger one, and making a draft of it
OPERATIONS_PER_SITE = 3  # in the graph, for each instruction that the observer has counted
KERNEL_SECONDS = 0.07  # LLVM optimises each array kernel, which takes far longer than capturing it
WATCHING_SECONDS = 0.03  # what is left of all that for the program, if a snapshot compiles: observing and installing
JOB_SECONDS = 0.9  # that a snapshot takes to load the compiler, and compile a small region
JOB_BURDEN = 0.4  # the part of its time that the program loses, if their threads share a physical core
SNAPSHOT_SECONDS, MEGABYTE_SECONDS = 0.004, 0.7e-3  # copying the process, and then the pages that the program writes to
WORKING_SET = 300  # megabytes; a program writes to no more than so many while a snapshot lasts

# The budget of the hook.
FIRST_LOOK = 0.5  # a program that ends before that pays for nothing but samples and stored code
LONGEST_IMPORT = 2.0  # what is hot in an import before then is taken to end with it
QUIET_FACTOR = 1.5  # after a run that has found nothing new, the next does not look until it is so much longer
HORIZON = 2  # code is expected to run for this many times as long as it has; estimated shares err low
HORIZON_ASIDE = 3  # the same where a snapshot compiles, and later runs gain too
ADVANCE, UPKEEP = 2.0, 0.1  # without a gain, the debt stops at its share of these seconds and of this part of the time
ADVANCE_ASIDE, UPKEEP_ASIDE = 0.1, 0.04  # where a snapshot compiles; the second does not go by the share
SEARCH_ADVANCE, SEARCH_UPKEEP = 0.08, 0.015  # the same for arming and counting, where nothing has come of them yet
SHORT_PROGRAM, LATE_UPKEEP = 5.0, 0.25  # after so long, this part of the time is added to both, up to the full advance
LEAST_STAKE, LEAST_SHARE = 0.03, 0.03  # with the budget lifted; code that takes less would not repay being installed
INSTALLING_PART = 0.1  # of its price, which a large region has to take besides; installing it takes about half that
PREPARING_SECONDS, PREPARING_FACTOR = 30.0, 5  # even then; hundreds of large regions that never settle would take hours
MOST_LOST_JOBS = 3  # after which a gate is compiled in the program's own process
RETRY_SECONDS, RETRY_FACTOR = (
    5.0,
    4,
)  # hot code that was given up is tried again so much later, and so many times as late
DOUBTFUL_PRICE = 1.5  # of a region that gains little; it needs that long to repay even a few small compilations
EARLY_GATE_SECONDS = 0.02  # for giving gates to loops, in a program that may yet end before anything is compiled
PLEDGED_COMPILATIONS = 3  # that the budget does not hold up, since the first is seldom the final one

# The ration of a test suite.
RATION, RATION_FACTOR = 12.0, 1.0  # it may compile for these seconds, plus so many times its own time
FIRST_RATIONED_WORK, LAST_RATIONED_WORK = 100, 10_000_000  # that earns a compilation, as that is first and last used
TRIED_WORK = 4_000_000  # after so much, a region has shown what it can, and the suite goes on with plain code

# Finding hot code.
SAMPLES = 15  # for each time that the program's age grows by a factor of e; each makes native code exit
SHORTEST_GAP, LONGEST_GAP = 0.01, 0.15  # between samples
SAMPLING_PART = 0.007  # of the time, at most, once the first look is well past
HOT_SAMPLES = 2  # among the latest dozen, for code to be armed
MOST_OVERHEAD = 3  # by which measured time may exceed counted instructions; the rest goes into C code
C_BURDEN = 0.75  # of that rest; so much of the gain is lost in getting to C and back
QUICK_FETCHES = 2  # of a stored entry whose objects are not all there yet; the first passes tend to make them
NAMED_WORK = 10_000  # done plainly before a gate is judged, where the user has said that the function is hot
LEAST_WORK = 200_000  # the same, anywhere else: a hundredth of what compiling costs
FIRST_PASSES = 50  # enough to tell cold code, which is then shut
BACKED_PASSES = 8  # enough to tell that a caller of hot code runs often
WINDOW = 0.02  # over which a rate is measured, and for which hot code waits for each of its callers
NOTABLE_SHARE = 0.01  # of the program's time; code with less is cold
SLOW_PASS = 50e-6  # near large arrays, the time of a slower pass is taken to go into them
SHORTEST_REST, LONGEST_REST = 0.1, 15.0  # between windows, so that counting takes a small part of the time

# Observing.
PATIENCE, FIRST_PATIENCE = 2000, 8000  # instructions without news; what cannot be compiled may come late in a call
LONGEST_OBSERVATION = 80_000  # instructions, which take about as long to trace as a small region takes to compile
BRIEF_OBSERVATION = 6000  # the most in a process with sockets, for whose answers somebody may be waiting
LITTLE_NEWS = 3  # for each observation so far; with no more than that, a small region is known well enough
MANY_FUNCTIONS = 8  # a region of so many is dear to compile again, so it needs as many observations without news
MOST_OBSERVATIONS = 20  # for code that never stops bringing news
UPSET_RATES = 2  # those that follow the first observations, since tracing has undone CPython's specialising
OBSERVATION_GAP = 0.005  # between later ones, so that they meet different passes
LARGEST_GUESS = 700  # operations; a larger graph that is captured without feedback is mostly paths that never run

# Cutting a program into regions.
SMALL_PROGRAM = 500  # operations; so few are quickly compiled again, whatever they take in
LARGE_PROGRAM = 6000  # operations; a larger one would take longer to compile than most programs run
CUT = 20_000_000  # operations times a call's work; at 2,000 operations, a call out costs 3% of its compiled callee

# Keeping compiled code.
LEAST_SAVING = 0.1  # of the time, as estimated for bytecode; less would be lost in entering it
NOTABLE_LOSS = 0.005  # of a region's work; exits that cost less are not worth a long compilation
LONG_COMPILATION = 0.6  # a region that took longer is not compiled again lightly, by itself or as part of a caller
FIRST_LAP = 32  # passes; after so many, a plain one is a small part of the time, however long it takes
CLEAR_GAIN = 4  # by the clock and the cost model; such a region is never timed against plain code
RACE_WORK = (
    10_000_000  # that a region does first if there is no hurry, so that the 10 ms which that takes are small beside it
)
FIRST_REVIEW = 64  # exits, after which a region is judged by them, and again each time that they have doubled
STARTS_PER_REVIEW = 256  # after so many, bytecode is judged by whether its runs have repaid their starts
MOST_NEEDLESS_MISSES, NEEDLESS_MISSES_SECONDS = (
    256,
    0.1,
)  # a front that misses so often, yet could run, loses
SHORTEST_KERNELS = 1e-3  # between exits; bytecode counts no work for kernels, and shorter ones cannot repay an exit
MOST_COMPILATIONS, MOST_FORCED_COMPILATIONS = 14, 6  # at one gate; code that needs more will never settle
MOST_REPEATS = 2  # compilations for the sake of exits that gave the same code again
FORCED_EXITS, FIRST_PAUSE = 300, 50  # forced code is kept, but after so many exits it runs plainly for so many passes
