import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.*;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.concurrent.locks.LockSupport;

/** Reads lines of "POOL COUNT WORK ARGUMENTS...", and answers each with the nanoseconds it took. */
public class Peers {
    static final String JBOSS = "org.jboss.threads.EnhancedQueueExecutor$Builder";
    static final List<Worker> workers = new CopyOnWriteArrayList<>();
    /** The cast fails unless the task is on a worker. */
    static final Runnable TICK = () -> ((Worker) Thread.currentThread()).tick();

    static final class Worker extends Thread {
        /** The count is in the middle, on a cache line of its own. */
        final AtomicLongArray padded = new AtomicLongArray(33);

        Worker(Runnable body) {
            super(body);
            setDaemon(true);
            workers.add(this);
        }

        void tick() {
            padded.setOpaque(16, padded.getPlain(16) + 1);
        }
    }

    static final class Submitter extends Thread {
        boolean refused;

        Submitter(Runnable body) {
            super(body);
        }
    }

    /** With its header, 200 bytes. */
    record Large(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j,
            long k, long l, long m, long n, long o, long p, long q, long r, long s, long t, long u,
            long v, long w) implements Runnable {
        Large(long x) {
            this(x, x, x, x, x, x, x, x, x, x, x, x, x, x, x, x, x, x, x, x, x, x, x);
        }

        public void run() {
            if (a == w) TICK.run();
        }
    }

    public static void main(String[] unused) throws Exception {
        System.setProperty("org.jboss.logging.provider", "jdk");
        java.util.logging.LogManager.getLogManager().reset();
        boolean jboss = ClassLoader.getSystemResource(JBOSS.replace('.', '/') + ".class") != null;
        System.out.println("jdk-array jdk-linked" + (jboss ? " jboss" : ""));
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            String[] word = line.split(" ");
            long count = Long.parseLong(word[1]);
            workers.clear();
            System.out.println(switch (word[2]) {
                case "flood" -> flood(word[0], count, Integer.parseInt(word[3]),
                        Integer.parseInt(word[4]), Integer.parseInt(word[5]), word[6].equals("true"));
                case "schedule" -> schedule(word);
                case "cpu" -> ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos();
                default -> reject(word[0], count, word[2], Integer.parseInt(word[3]), Integer.parseInt(word[4]));
            });
        }
    }

    static ThreadPoolExecutor jdk(String name, int threads, int queue, RejectedExecutionHandler full) {
        BlockingQueue<Runnable> tasks = queue == 0 ? new SynchronousQueue<>()
                : name.equals("jdk-array") ? new ArrayBlockingQueue<>(queue) : new LinkedBlockingQueue<>(queue);
        var pool = new ThreadPoolExecutor(threads, threads, 60, TimeUnit.SECONDS, tasks, Worker::new, full);
        pool.prestartAllCoreThreads();
        return pool;
    }

    /** When it is full, the JDK's blocks. JBoss's cannot, so it tells the submitter to try again. */
    static ExecutorService start(String name, int threads, int queue) throws Exception {
        if (!name.equals("jboss")) {
            return jdk(name, threads, queue, (task, pool) -> {
                try {
                    pool.getQueue().put(task);
                } catch (InterruptedException e) {
                    throw new IllegalStateException(e);
                }
            });
        }
        // By reflection, so that this file also runs where the library is not installed.
        Class<?> type = Class.forName(JBOSS);
        Object builder = type.getConstructor().newInstance();
        type.getMethod("setMaximumPoolSize", int.class).invoke(builder, threads);
        type.getMethod("setCorePoolSize", int.class).invoke(builder, threads);
        type.getMethod("setMaximumQueueSize", int.class).invoke(builder, queue);
        type.getMethod("setRegisterMBean", boolean.class).invoke(builder, false);
        type.getMethod("setThreadFactory", ThreadFactory.class).invoke(builder, (ThreadFactory) Worker::new);
        Executor refuse = task -> ((Submitter) Thread.currentThread()).refused = true;
        type.getMethod("setHandoffExecutor", Executor.class).invoke(builder, refuse);
        return (ExecutorService) type.getMethod("build").invoke(builder);
    }

    static long total() {
        return workers.stream().mapToLong(worker -> worker.padded.get(16)).sum();
    }

    /** Waits for the tasks, checks their number, and gives the time at which the last had run. */
    static long finish(ExecutorService pool, long count) throws Exception {
        while (total() < count) LockSupport.parkNanos(100_000);
        long ended = System.nanoTime();
        pool.shutdown();
        if (!pool.awaitTermination(1, TimeUnit.MINUTES) || total() != count) throw new AssertionError("miscounted");
        return ended;
    }

    static long flood(String name, long count, int submitters, int threads, int queue, boolean large)
            throws Exception {
        var pool = start(name, threads, queue);
        var started = new ArrayList<Thread>();
        long began = System.nanoTime();
        for (int part = 0; part < submitters; part++) {
            long share = (count + part) / submitters;
            started.add(new Submitter(() -> submit(pool, share, large)));
            started.get(part).start();
        }
        for (Thread submitter : started) submitter.join();
        return finish(pool, count) - began;
    }

    static void submit(Executor pool, long share, boolean large) {
        var me = (Submitter) Thread.currentThread();
        for (long i = 0; i < share; i++) {
            Runnable task = large ? new Large(i) : TICK;
            for (pool.execute(task); me.refused; pool.execute(task)) {
                me.refused = false;
                Thread.yield();
            }
        }
    }

    /**
     * Takes the threads, the queue, a deadline or 0, and then each task's arrival and length. Gives each
     * task's start, or 0 if it never ran, and when it was answered.
     */
    static String schedule(String[] word) throws Exception {
        var pool = jdk(word[0], Integer.parseInt(word[3]), Integer.parseInt(word[4]), new ThreadPoolExecutor.AbortPolicy());
        var times = new AtomicLongArray(word.length - 6);
        long deadline = Long.parseLong(word[5]), began = System.nanoTime();
        for (int i = 0; i < times.length(); i += 2) {
            int slot = i;
            long at = Long.parseLong(word[6 + i]), length = Long.parseLong(word[7 + i]);
            sleepUntil(began + at);
            try {
                pool.execute(() -> {
                    long started = System.nanoTime();
                    if (deadline == 0 || started - began < at + deadline) {
                        times.set(slot, started - began);
                        sleepUntil(started + length);
                    }
                    times.set(slot + 1, System.nanoTime() - began);
                });
            } catch (RejectedExecutionException e) {
                times.set(slot + 1, System.nanoTime() - began);
            }
        }
        finish(pool, 0);
        return times.toString().replaceAll("[\\[\\],]", "");
    }

    static void sleepUntil(long time) {
        while (System.nanoTime() < time) LockSupport.parkNanos(time - System.nanoTime());
    }

    static long reject(String name, long count, String policy, int callers, int queue) throws Exception {
        var pool = jdk(name, 1, queue, switch (policy) {
            case "abort" -> new ThreadPoolExecutor.AbortPolicy();
            case "discard" -> new ThreadPoolExecutor.DiscardPolicy();
            case "discard-oldest" -> new ThreadPoolExecutor.DiscardOldestPolicy();
            default -> new ThreadPoolExecutor.CallerRunsPolicy();
        });
        Semaphore held = new Semaphore(0), gate = new Semaphore(0);
        pool.execute(() -> {
            held.release();
            gate.acquireUninterruptibly();
        });
        held.acquire();
        for (int i = 0; i < queue; i++) pool.execute(TICK);
        var counted = new java.util.concurrent.atomic.AtomicLong();
        var started = new ArrayList<Thread>();
        for (int part = 0; part < callers; part++) {
            long share = (count + part) / callers;
            started.add(new Thread(() -> counted.addAndGet(overflow(pool, share, policy.equals("caller-runs")))));
        }
        long began = System.nanoTime();
        started.forEach(Thread::start);
        for (Thread caller : started) caller.join();
        long took = System.nanoTime() - began;
        if (counted.get() != (policy.startsWith("discard") ? 0 : count)) throw new AssertionError("miscounted");
        gate.release();
        finish(pool, queue);
        return took;
    }

    /** Gives how many tasks were refused or ran here. */
    static long overflow(ExecutorService pool, long count, boolean runsHere) {
        long[] seen = {0};
        Runnable task = runsHere ? () -> seen[0]++ : TICK;
        for (long i = 0; i < count; i++) {
            try {
                pool.execute(task);
            } catch (RejectedExecutionException e) {
                seen[0]++;
            }
        }
        return seen[0];
    }
}
