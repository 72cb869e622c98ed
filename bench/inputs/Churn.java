// SPDX-License-Identifier: GPL-2.0-only

/**
 * Keeps the collector busy. A thread for each CPU replaces the trees in a table at random, so that
 * trees live long enough to be copied and promoted. It prints a line for each batch of trees.
 */
public class Churn {
    static final int TREES = 1024, DEPTH = 6, BATCH = 16;

    record Node(Node left, Node right) {}

    static final Node[] table = new Node[TREES];

    static Node tree(int depth) {
        return depth == 0 ? new Node(null, null) : new Node(tree(depth - 1), tree(depth - 1));
    }

    static void batch(java.util.Random random) {
        for (int i = 0; i < BATCH; i++)
            table[random.nextInt(TREES)] = tree(DEPTH);
        System.out.println("batch");
    }

    public static void main(String[] args) {
        for (int cpu = 0; cpu < Runtime.getRuntime().availableProcessors(); cpu++) {
            var random = new java.util.Random(cpu);
            new Thread(() -> {
                for (;;)
                    batch(random);
            }).start();
        }
    }
}
