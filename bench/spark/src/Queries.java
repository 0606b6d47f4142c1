import java.io.BufferedReader;
import java.io.InputStreamReader;
import org.apache.spark.sql.SparkSession;

/** Runs batch queries on Spark SQL; ../../sql/peer.go has the protocol. */
public final class Queries {
  public static void main(String[] args) {
    try {
      var spark = SparkSession.builder().getOrCreate();
      var requests = new BufferedReader(new InputStreamReader(System.in));
      for (String line; (line = requests.readLine()) != null; ) {
        long began = System.nanoTime(), cpu = cpu();
        var rows = spark.sql(line).collectAsList();
        long wall = System.nanoTime() - began, used = cpu() - cpu, cached = 0;
        for (var row : rows) System.out.println("row " + row.mkString(" "));
        for (var rdd : spark.sparkContext().getRDDStorageInfo()) cached += rdd.memSize() + rdd.diskSize();
        System.out.println("done " + wall + " " + used + " " + cached);
      }
    } catch (Throwable failure) {
      failure.printStackTrace();
      System.exit(1);
    }
    System.exit(0);
  }

  private static long cpu() {
    return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos();
  }
}
