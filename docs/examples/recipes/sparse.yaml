# The sparse task reward alone: the baseline for the recipes that include it.
- type: success
  key: is_success  # An entry of the env's info.
  pay: while_true
