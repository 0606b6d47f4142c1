import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import org.apache.flink.table.annotation.DataTypeHint;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.functions.FunctionContext;
import org.apache.flink.table.functions.TableFunction;

/**
 * Joins to the two-column CSV file that the job parameter {@code lookup.csv} names, held in memory.
 * A plain join would keep the stream in state and lose its event time, and Flink's file connector
 * has no lookup join.
 */
@DataTypeHint(value = "STRING", bridgedTo = StringData.class)
public final class CsvLookup extends TableFunction<StringData> {
  private transient Map<StringData, StringData> rows;

  @Override
  public void open(FunctionContext context) throws IOException {
    rows = new HashMap<>();
    var lines = Files.readAllLines(Path.of(context.getJobParameter("lookup.csv", null)));
    for (var line : lines.subList(1, lines.size())) {
      var fields = line.split(",");
      rows.put(StringData.fromString(fields[0]), StringData.fromString(fields[1]));
    }
  }

  public void eval(@DataTypeHint(value = "STRING", bridgedTo = StringData.class) StringData key) {
    var match = rows.get(key);
    if (match != null) collect(match);
  }
}
