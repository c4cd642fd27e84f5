# Self-play training. The trainer reads this file again before every iteration.

selfplay:
  games: 24          # in each iteration
  temperature: 1.0

training:
  num_iterations: 100000
  learning_rate: 10.0
  value_rate: 0.05
  cooling_iterations: 0   # lowers the temperature over this many; 0 keeps it

# Curriculum
province_supply: 3   # the game ends when these are bought
max_turns: 70        # or at this cap
draw_penalty: 0.2
seed: 42
