// Loaded by `executable_stacks.rs`. GCC puts a trampoline for the nested function on the stack.

long add_after(long left, long right, void (*pause)(void)) {
    long add(long value) { return left + value; }
    long (*volatile trampoline)(long) = add;
    pause();
    return trampoline(right);
}
