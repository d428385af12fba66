"""The file that `oomdp new` writes."""

STARTER = '''\
# A robot collects the coins in a room, and then leaves by the exit.
domain NAME

const coin_count = 2
const room = grid """
  ...#..E
  .c.#.c.
  .......
  .#.##..
  S..c..c
"""

class Placed { pos: (int[0..room.width - 1], int[0..room.height - 1]) }
class Robot extends Placed {}
class Coin extends Placed { taken: bool = false }

prop on(r: Robot, c: Coin) = r.pos == c.pos

effect move(dx: int, dy: int) {
  let to = robot.pos + (dx, dy)
  if to in room and room[to] != "#" { robot.pos = to }
  for c in Coin if on(robot, c) { c.taken = true }
}

action north { move(0, 1) }
action south { move(0, -1) }
action east { move(1, 0) }
action west { move(-1, 0) }

goal room[robot.pos] == "E" and forall c in Coin: c.taken
reward -1

object robot: Robot(pos = choose(cells(room, "S")))
object coins[coin_count]: Coin(pos = choose(cells(room, "c")))
init { require distinct(c.pos for c in Coin) }

view {
  tile "Sc" { colour floor }, "E" { colour pale(green); glyph "E" }
  draw c in Coin { when not c.taken; shape circle; size 0.5; colour yellow }
}

task two {}
task one { const coin_count = 1 }

experiment transfer { from one; method scratch, opt, auto }
'''
