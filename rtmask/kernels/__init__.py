"""The kernel language and its compiler. It knows no audio. See docs/kernels.md."""
