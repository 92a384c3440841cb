import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.StandardSocketOptions;
import java.nio.ByteBuffer;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.util.Arrays;
import java.util.HashMap;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.ReentrantLock;

/**
 * The workloads on Java's virtual threads. The Rust crate `harness` describes the protocol; the
 * further argument {@code warm} is the milliseconds spent on the same work first, for the JIT.
 */
public record OnJava(String workload, int threads, int size, long budget) {
    static final long MILLISECOND = 1_000_000;
    static final int FAN_OUT = 10;
    static final int MAX_GROWTH = 30;

    public static void main(String[] argv) throws Exception {
        var args = new HashMap<String, Integer>();
        for (var arg : Arrays.copyOfRange(argv, 1, argv.length)) {
            args.put(arg.split("=")[0], Integer.valueOf(arg.split("=")[1]));
        }
        System.setProperty("jdk.virtualThreadScheduler.parallelism", args.get("cores").toString());
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            System.exit(1);
        });
        int threads = args.get("threads"), size = args.get("size");
        var job = new OnJava(argv[0], threads, size, args.get("ms") * MILLISECOND);
        int shortSize = argv[0].startsWith("sleepers") ? 1 : size;
        var rehearsal = new OnJava(argv[0], Math.min(threads, 1000), shortSize, 10 * MILLISECOND);
        new Task(() -> {
            long warm = System.nanoTime() + args.get("warm") * MILLISECOND;
            while (System.nanoTime() < warm) {
                rehearsal.run(false);
            }
            System.out.println(job.run(true));
            return 0L;
        }).join();
    }

    /** A virtual thread with a result. */
    static final class Task implements Runnable {
        private final Callable<Long> work;
        private final Thread thread;
        private long result;

        Task(Callable<Long> work) {
            this.work = work;
            thread = Thread.startVirtualThread(this);
        }

        @Override
        public void run() {
            try {
                result = work.call();
            } catch (Exception error) {
                throw new RuntimeException(error);
            }
        }

        long join() throws InterruptedException {
            thread.join();
            return result;
        }
    }

    interface Work {
        long run(long repeats) throws Exception;
    }

    String run(boolean inEarnest) throws Exception {
        return switch (workload) {
            case "yield" -> measure(this::yielding);
            case "spawn" -> measure(repeats -> sum(repeats, n -> total(start(threads, () -> n))));
            case "tree" -> measure(repeats -> sum(repeats, n -> branch(threads, n)));
            case "sleepers" -> measure(this::sleepers);
            case "sleepers-again" -> {
                sleepers(1);
                yield measure(this::sleepers);
            }
            case "ping-pong" -> measure(this::pingPong);
            case "bounded" -> measure(this::bounded);
            case "mutex" -> measure(repeats -> mutex(repeats, false));
            case "mutex-yield" -> measure(repeats -> mutex(repeats, true));
            case "live" -> live(inEarnest);
            case "echo" -> serve(false);
            case "busy-echo" -> serve(true);
            default -> throw new IllegalArgumentException("unknown workload " + workload);
        };
    }

    String measure(Work work) throws Exception {
        boolean sized = budget == 0;
        for (long repeats = 1; ; ) {
            long start = System.nanoTime();
            long sum = work.run(repeats);
            long elapsed = System.nanoTime() - start;
            if (sized && elapsed >= budget * 0.6) {
                return report(repeats, sum, elapsed);
            }
            double growth = (double) budget / elapsed;
            sized = growth <= MAX_GROWTH;
            repeats = (long) Math.ceil(repeats * Math.min(growth, MAX_GROWTH));
        }
    }

    static String report(long repeats, long sum, long elapsed) {
        return "repeats=" + repeats + " sum=" + Long.toUnsignedString(sum) + " ns=" + elapsed;
    }

    static Task[] start(int count, Callable<Long> work) {
        var tasks = new Task[count];
        Arrays.setAll(tasks, index -> new Task(work));
        return tasks;
    }

    static long total(Task[] tasks) throws InterruptedException {
        long sum = 0;
        for (var task : tasks) {
            sum += task.join();
        }
        return sum;
    }

    /** Adds up what {@code step} gives for each number. */
    static long sum(long repeats, Work step) throws Exception {
        long sum = 0;
        for (long number = 1; number <= repeats; number++) {
            sum += step.run(number);
        }
        return sum;
    }

    Task[] startSums(long repeats, Work step) {
        return start(threads, () -> sum(repeats, step));
    }

    long yielding(long repeats) throws Exception {
        return total(startSums(repeats, number -> {
            Thread.yield();
            return number;
        }));
    }

    static long branch(int leaves, long number) throws Exception {
        return leaves <= 1 ? number : total(start(FAN_OUT, () -> branch(leaves / FAN_OUT, number)));
    }

    long sleepers(long repeats) throws Exception {
        return total(startSums(repeats, number -> {
            long start = System.nanoTime();
            Thread.sleep(size);
            return System.nanoTime() - start >= size * MILLISECOND ? number : 0;
        }));
    }

    long pingPong(long repeats) throws Exception {
        var ping = new ArrayBlockingQueue<Long>(1);
        var pong = new ArrayBlockingQueue<Long>(1);
        var partner = new Task(() -> {
            for (long left = repeats; left > 0; left--) {
                pong.put(ping.take());
            }
            return 0L;
        });
        long sum = 0;
        for (long number = 1; number <= repeats; number++) {
            ping.put(number);
            sum += pong.take();
        }
        return sum + partner.join();
    }

    long bounded(long repeats) throws Exception {
        var queue = new ArrayBlockingQueue<Long>(size);
        var producers = startSums(repeats, number -> {
            queue.put(number);
            return 0;
        });
        long sum = 0;
        for (long left = repeats * threads; left > 0; left--) {
            sum += queue.take();
        }
        return sum + total(producers);
    }

    long mutex(long repeats, boolean yielding) throws Exception {
        var lock = new ReentrantLock();
        var sum = new long[1];
        total(startSums(repeats, number -> {
            lock.lock();
            try {
                if (yielding) {
                    Thread.yield();
                }
                sum[0] += number;
                return 0;
            } finally {
                lock.unlock();
            }
        }));
        return sum[0];
    }

    /** Counts the live heap, since resident memory would mostly show the collector's policy. */
    String live(boolean weigh) throws Exception {
        var started = new CountDownLatch(threads);
        var gate = new CountDownLatch(1);
        long before = weigh ? liveHeap() : 0;
        long start = System.nanoTime();
        var tasks = start(threads, () -> {
            started.countDown();
            gate.await();
            return 1L;
        });
        started.await();
        long elapsed = System.nanoTime() - start;
        long bytes = weigh ? Math.max(liveHeap() - before, 0) : 0;
        gate.countDown();
        return report(1, total(tasks), elapsed) + " bytes=" + bytes;
    }

    static long liveHeap() {
        System.gc();
        return ManagementFactory.getMemoryMXBean().getHeapMemoryUsage().getUsed();
    }

    String serve(boolean busy) throws IOException {
        var address = new InetSocketAddress(InetAddress.getByName("127.0.0.1"), 0);
        try (var listener = ServerSocketChannel.open().bind(address, 4096)) {
            System.out.println("port=" + listener.socket().getLocalPort());
            while (true) {
                var channel = listener.accept();
                Thread.startVirtualThread(() -> echo(channel, busy));
            }
        }
    }

    void echo(SocketChannel channel, boolean busy) {
        try (channel) {
            channel.setOption(StandardSocketOptions.TCP_NODELAY, true);
            // A direct buffer saves a copy, which repays its dear allocation only when large.
            var buffer = size > 4096 ? ByteBuffer.allocateDirect(size) : ByteBuffer.allocate(size);
            while (channel.read(buffer.clear()) > 0) {
                if (busy) {
                    compute(buffer);
                }
                channel.write(buffer.flip());
            }
        } catch (IOException reset) {
            // The client ends each connection this way.
        }
    }

    static void compute(ByteBuffer message) {
        long state = 1;
        for (int left = Byte.toUnsignedInt(message.get(0)) * 256; left > 0; left--) {
            state ^= state << 13;
            state ^= state >>> 7;
            state ^= state << 17;
        }
        message.put(1, (byte) state);
    }
}
