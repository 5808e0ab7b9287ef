"""What a residual and a command are tested for, and how large each may grow on a sound valve."""
