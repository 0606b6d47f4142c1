import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.regex.Pattern;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.TableEnvironment;

/**
 * Runs scripts on Flink SQL; ../../peer.go has the protocol.
 *
 * <p>A script's last statement is an INSERT. Its SET statements configure the cluster as well as
 * the job, wherever they stand.
 */
public final class Peer {
  private static final BufferedReader REQUESTS = new BufferedReader(new InputStreamReader(System.in));
  private static final Pattern SET = Pattern.compile("SET '(.+)' = '(.*)'");

  public static void main(String[] args) {
    try {
      for (String path; (path = REQUESTS.readLine()) != null; ) {
        run(Files.readString(Path.of(path)).replaceAll("(?m)^--.*", ""));
      }
    } catch (Throwable failure) {
      failure.printStackTrace();
      System.exit(1);
    }
    System.exit(0);
  }

  private static void run(String script) throws Exception {
    var settings = new Configuration();
    var statements = new ArrayList<String>();
    for (var statement : script.strip().split(";\\s*")) {
      var set = SET.matcher(statement);
      if (set.matches()) settings.setString(set.group(1), set.group(2));
      else statements.add(statement);
    }
    var insert = statements.remove(statements.size() - 1);
    var tables = TableEnvironment.create(settings);
    statements.forEach(tables::executeSql);

    // The last job's garbage is not this one's to pay for.
    System.gc();

    // The clock starts once the query is planned and a local cluster has accepted the job.
    var job = tables.executeSql(insert).getJobClient().orElseThrow();
    System.out.println("start");
    var result = job.getJobExecutionResult();
    if (settings.containsKey("bench.live")) REQUESTS.readLine();
    if (settings.containsKey("bench.live") && !result.isDone()) {
      job.cancel().get();
      result.exceptionally(cancelled -> null).get();
    } else {
      result.get();
    }
    System.out.println("done");
  }
}
