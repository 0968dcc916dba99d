# The globals of Neovim, for selene.
base: lua51
globals:
  vim:
    any: true
