"""Templates for loops whose writes are deferred. The generator follows each write with an exit that some call takes."""

# Some are one place under two names, in some calls or in all.
PLACES = [
    *("p.x", "p.y", "q.x", "cell.value", "item.count", "shapes[2].height", "account.value", "COUNT", "a"),
    *("xs[0]", "xs[-1]", "ys[0]", "xs[k % 3]", "grid[0][1]", "grid[k % 3][1]", "fs[0]", "heap[0]"),
    *("d[0]", "e[2 - n % 2]", "words['a']", "tally[k]"),
]
WRITES = [
    *("{} += i", "{} -= $digit", "{} = i + 250", "{} += w", "{} += 2**29 + i", "{} = w * 2.0", "{} += $small"),
    *("if i & 1:\n    {} += 100", "for $v in range(i % 4):\n    {} += $v"),
]
# They may see a place by another way, move it, or replace its holder.
ONLOOKERS = [
    *("b += {}", "b = {}", "b += sum(xs)", "b += p.size", "note(i)", "tick(1)", "bump(1)", "p.move(1)"),
    *("b += xs[i % 3]", "xs[i % 3] += 1", "xs.append(xs.pop())", "xs.reverse()", "xs.sort()", "ys[:1] = [i]"),
    *("heapq.heappush(heap, i)", "grid.reverse()", "b += grid[0] < grid[1]", "p, q = q, p", "p = Point(i, 1)"),
    *("b += vars(account)['value']", "b += globals()['COUNT'] - COUNT", "b += max(grid[0])", "pool[0] = Noisy({})"),
    *("b += sum(d.values())", "b += d.get(i, 0)", "d[i] = i", "d[0] = d.pop(0)", "b += words['a']", "e[1] = i"),
    *("b += fill(xs, 2)", "b += len(repr(item))", "rest = xs[:]", "wave = np.sin(wave)"),
]
# Each goes off when the clock, which ticks after each write, reaches `at`.
EXITS = [
    "b += 1 // (clock - at)",
    "x += 1.0 / (clock - at)",
    "try:\n    x += 1.0 / (clock - at)\nexcept ZeroDivisionError:\n    LOG.append({})",
    "b += (clock == at) << 70",
    "if clock == at:\n    LOG.append(({}, len(locals())))",
    "if clock == at:\n    return {}",
    "if clock == at:\n    {} = 2**63 - 2",
]
