"""One file for each kind of kernel: the code that it becomes, and the steps that call it."""
