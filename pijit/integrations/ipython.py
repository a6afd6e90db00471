"""`%load_ext pijit` gives IPython and Jupyter `%%pijit` for one cell, and `%pijit on` for all that follow."""

import ast
import shlex
from collections.abc import Callable
from types import CodeType, SimpleNamespace
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import no_var_expand, output_can_be_silenced
from IPython.display import display

from pijit import options
from pijit.cli.flags import Parser
from pijit.cli.request import Mistake
from pijit.cpython import probe
from pijit.frontends.hook import Hook
from pijit.report.explain import Explanation


def _parse(line: str, for_cell: bool) -> tuple[Any, Callable[[CodeType], CodeType]]:
    parser, request = Parser(add_help=False), SimpleNamespace()
    if for_cell:
        parser.add_argument("--explain", action="store_true")
    else:
        parser.add_argument("switch", choices=["on", "off"], metavar="on or off")
    parser.add_option_flags()
    try:
        if strays := parser.parse_flags(shlex.split(line), request):
            raise Mistake(f"{strays[0]!r} is not a flag; options are written as in --jit-level O0")
        resolved = options.resolve(request.options)
    except (Mistake, ValueError) as mistake:
        raise UsageError(f"pijit: {mistake}") from None
    return request, Hook([], resolved).arm_code if not resolved.disable and probe.can_compile() else lambda code: code


def _explain_cell(file: str) -> Explanation:
    if not probe.can_compile():
        return Explanation("this cell", [])
    from pijit.cache import registry

    return Explanation("this cell", [each for each in registry.all_armed() if each.listing.code.co_filename == file])


def _compile_cell(shell: Any, cell: str) -> tuple[CodeType, CodeType]:
    """Compile a cell into its statements and its last expression, whose value is the cell's."""
    source = "\n" + shell.transform_cell(cell)  # the magic's own line counts
    file = shell.compile.cache(source, shell.execution_count)
    tree = shell.transform_ast(shell.compile.ast_parse(source, file))
    last = tree.body.pop().value if tree.body and isinstance(tree.body[-1], ast.Expr) else ast.Constant(None)
    return shell.compile(tree, file, "exec"), shell.compile(
        ast.fix_missing_locations(ast.Expression(last)), file, "eval"
    )


def _switch(shell: Any, arm: Callable[[CodeType], CodeType] | None) -> None:
    vars(shell).pop("run_code", None)
    if arm is not None:
        run_code = shell.run_code
        shell.run_code = lambda code, *args, **kwargs: run_code(arm(code), *args, **kwargs)


def load(shell: Any) -> None:
    def pijit(line: str, cell: str | None = None) -> Any:
        """Compile what gets hot, in the code's own loops and in the functions that it defines.

        %%pijit [--explain] [flags]   this cell
        %pijit on [flags]             every cell from now on
        %pijit off

        The flags are pijit's options, as in `--jit-level O0` or `--force`.
        """
        request, arm = _parse(line, for_cell=cell is not None)
        if cell is None:
            return _switch(shell, arm if request.switch == "on" else None)
        __tracebackhide__ = "__ipython_bottom__"  # a traceback starts at the cell
        statements, last = map(arm, _compile_cell(shell, cell))
        exec(statements, shell.user_global_ns, shell.user_ns)
        value = eval(last, shell.user_global_ns, shell.user_ns)
        if request.explain:
            display(_explain_cell(statements.co_filename))
        return value

    shell.register_magic_function(no_var_expand(output_can_be_silenced(pijit)), "line_cell")
