// Loaded by `libraries.rs`, once for each TLS model.

static thread_local long counter = 41;

extern "C" long next_count() { return ++counter; }

struct Farewell {
    void (*callback)() = nullptr;
    ~Farewell() { callback(); }
};

extern "C" void at_thread_exit(void (*callback)()) {
    static thread_local Farewell farewell;
    farewell.callback = callback;
}

// The C++ runtime keeps the exceptions being handled in a thread-local of its own.
extern "C" long rethrow_after(long value, void (*pause)()) {
    try {
        try {
            throw value;
        } catch (...) {
            pause();
            throw;
        }
    } catch (long caught) {
        return caught;
    }
}
