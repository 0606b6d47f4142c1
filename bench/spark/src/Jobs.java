import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.Iterator;
import org.apache.spark.HashPartitioner;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.storage.StorageLevel;
import scala.Tuple2;

/**
 * The jobs of ../../rdd/jobs.go on Spark's RDDs. It reads "JOB SIZE PARTITIONS TEXT" from each line of its
 * input, and prints "done WALL CPU RESULT" with the times in nanoseconds.
 */
public final class Jobs {
  static JavaSparkContext spark;

  public static void main(String[] args) {
    try {
      var conf =
          new SparkConf()
              .set("spark.kryo.referenceTracking", "false")
              .set("spark.kryo.unsafe", "true")
              .set("spark.memory.fraction", "0.8")
              .set("spark.locality.wait", "0")
              .registerKryoClasses(new Class<?>[] {long[].class, double[].class, Point.class});
      spark = new JavaSparkContext(conf);
      var requests = new BufferedReader(new InputStreamReader(System.in));
      for (String line; (line = requests.readLine()) != null; ) {
        var request = line.split(" ", 4);
        int size = Integer.parseInt(request[1]), partitions = Integer.parseInt(request[2]);
        System.gc();
        long began = System.nanoTime(), cpu = cpu();
        double result =
            switch (request[0]) {
              case "wordcount" -> wordCount(request[3], partitions);
              case "sort" -> sort(size, partitions);
              case "logreg" -> logisticRegression(size, partitions);
              case "pagerank" -> pageRank(size, partitions);
              default -> throw new IllegalArgumentException(line);
            };
        System.out.println("done " + (System.nanoTime() - began) + " " + (cpu() - cpu) + " " + result);
      }
    } catch (Throwable failure) {
      failure.printStackTrace();
      System.exit(1);
    }
    System.exit(0);
  }

  static long cpu() {
    return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos();
  }

  static long random(long n) {
    long z = (n + 1) * 0x9e3779b97f4a7c15L;
    z = (z ^ z >>> 30) * 0xbf58476d1ce4e5b9L;
    z = (z ^ z >>> 27) * 0x94d049bb133111ebL;
    return z ^ z >>> 31;
  }

  static double uniform(long n) {
    return (random(n) >>> 11) * 0x1p-53;
  }

  static JavaRDD<Long> range(long size, int partitions) {
    return spark.sc().range(0, size, 1, partitions).toJavaRDD().map(n -> (Long) n);
  }

  static double wordCount(String text, int partitions) {
    // Without this a local file is cut every 32 MiB, and each piece combines on its own.
    spark.hadoopConfiguration().setLong("mapreduce.input.fileinputformat.split.minsize", new java.io.File(text).length() / partitions);
    return spark
        .textFile(text, partitions)
        .flatMapToPair(
            line ->
                new Iterator<Tuple2<String, Integer>>() {
                  int at;

                  public boolean hasNext() {
                    return at <= line.length();
                  }

                  public Tuple2<String, Integer> next() {
                    int space = line.indexOf(' ', at), end = space < 0 ? line.length() : space;
                    var word = line.substring(at, end);
                    at = end + 1;
                    return new Tuple2<>(word, 1);
                  }
                })
        .reduceByKey(Integer::sum, partitions)
        .map(count -> Math.sqrt((double) count._2() * count._1().length()))
        .fold(0.0, Double::sum);
  }

  static double sort(int size, int partitions) {
    var stretches =
        range(size, partitions)
            .mapToPair(n -> new Tuple2<>(random(n), n))
            .sortByKey(true, partitions)
            .mapPartitions(
                rows -> {
                  long count = 0, sum = 0, weighted = 0;
                  for (; rows.hasNext(); count++) {
                    long value = rows.next()._2();
                    sum += value;
                    weighted += count * value;
                  }
                  return java.util.List.of(new long[] {count, sum, weighted}).iterator();
                })
            .collect();
    long before = 0, weighted = 0;
    for (long[] stretch : stretches) {
      weighted += stretch[2] + before * stretch[1];
      before += stretch[0];
    }
    return Long.remainderUnsigned(weighted, 1_000_003);
  }

  static final int DIMENSIONS = 10, DESCENTS = 20;

  static final class Point implements Serializable {
    final double[] x = new double[DIMENSIONS];
    double label;
  }

  static double dot(double[] a, double[] b) {
    double sum = 0;
    for (int i = 0; i < a.length; i++) sum += a[i] * b[i];
    return sum;
  }

  static double[] addTo(double[] sum, double scale, double[] v) {
    for (int i = 0; i < v.length; i++) sum[i] += scale * v[i];
    return sum;
  }

  static double logisticRegression(int size, int partitions) {
    var points =
        range(size, partitions)
            .map(
                n -> {
                  var p = new Point();
                  p.label = n % 2;
                  for (int i = 0; i < DIMENSIONS; i++) p.x[i] = uniform(n * DIMENSIONS + i) - 0.6 + 0.2 * p.label;
                  return p;
                })
            .persist(StorageLevel.MEMORY_ONLY());
    var weights = new double[DIMENSIONS];
    for (int i = 0; i < DESCENTS; i++) {
      var gradient =
          points.aggregate(
              new double[DIMENSIONS],
              (sum, p) -> addTo(sum, 1 / (1 + Math.exp(-dot(weights, p.x))) - p.label, p.x),
              (a, b) -> addTo(a, 1, b));
      addTo(weights, -1.0 / size, gradient);
    }
    points.unpersist(true);
    return dot(weights, weights);
  }

  static final int LINKS_PER_PAGE = 8, RANKINGS = 10;

  static double pageRank(int size, int partitions) {
    var by = new HashPartitioner(partitions);
    var links =
        range(size, partitions)
            .mapToPair(
                page -> {
                  var targets = new long[LINKS_PER_PAGE];
                  targets[0] = (page + 1) % size;
                  for (int i = 1; i < LINKS_PER_PAGE; i++) {
                    double u = uniform(page * LINKS_PER_PAGE + i);
                    targets[i] = (long) (u * u * size);
                  }
                  return new Tuple2<>(page, targets);
                })
            .partitionBy(by)
            .persist(StorageLevel.MEMORY_ONLY());
    JavaPairRDD<Long, Double> ranks = links.mapValues(targets -> 1.0);
    for (int i = 0; i < RANKINGS; i++) {
      ranks =
          links
              .join(ranks, by)
              .flatMapToPair(
                  page -> {
                    long[] targets = page._2()._1();
                    Double share = page._2()._2() / targets.length;
                    var contributions = new ArrayList<Tuple2<Long, Double>>(targets.length);
                    for (long target : targets) contributions.add(new Tuple2<>(target, share));
                    return contributions.iterator();
                  })
              .reduceByKey(by, Double::sum)
              .mapValues(sum -> 0.15 + 0.85 * sum);
    }
    double result = ranks.map(rank -> rank._2() * (rank._1() % 1000)).fold(0.0, Double::sum);
    links.unpersist(true);
    return result;
  }
}
