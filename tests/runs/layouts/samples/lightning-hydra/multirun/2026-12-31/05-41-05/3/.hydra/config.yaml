lr: 0.01
seed: 2
pause: 0
loggers:
- csv
- tb
