import org.apache.flink.api.common.serialization.SerializationSchema;
import org.apache.flink.configuration.ReadableConfig;
import org.apache.flink.formats.json.JsonFormatFactory;
import org.apache.flink.table.connector.ChangelogMode;
import org.apache.flink.table.connector.format.EncodingFormat;
import org.apache.flink.table.connector.sink.DynamicTableSink;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.factories.DynamicTableFactory;
import org.apache.flink.table.types.DataType;

/**
 * Flink's JSON format, declared to take updates, so that a file gets each changed row as a topic
 * would. The formats that Flink has for this also write the row that is taken back.
 */
public final class UpsertJson extends JsonFormatFactory {
  @Override
  public String factoryIdentifier() {
    return "upsert-json";
  }

  @Override
  public EncodingFormat<SerializationSchema<RowData>> createEncodingFormat(DynamicTableFactory.Context table, ReadableConfig options) {
    var json = super.createEncodingFormat(table, options);
    return new EncodingFormat<>() {
      @Override
      public SerializationSchema<RowData> createRuntimeEncoder(DynamicTableSink.Context sink, DataType row) {
        return json.createRuntimeEncoder(sink, row);
      }

      @Override
      public ChangelogMode getChangelogMode() {
        return ChangelogMode.upsert();
      }
    };
  }
}
