"""Our Neovim plug-in, in `copilot-proxy.nvim/`, and its installer."""
