import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.core.JsonParser;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;

/** Reads and writes JSON objects with Jackson's streaming API, which builds no tree. */
final class Json {
  private static final JsonFactory FACTORY = new JsonFactory();

  interface Reader {
    /** Takes a field whose value is the parser's current token. */
    void field(String name, JsonParser value) throws IOException;
  }

  interface Writer {
    void fields(JsonGenerator object) throws IOException;
  }

  static <R extends Reader> R read(byte[] record, R reader) {
    try (var parser = FACTORY.createParser(record)) {
      parser.nextToken();
      for (String name; (name = parser.nextFieldName()) != null; parser.skipChildren()) {
        parser.nextToken();
        reader.field(name, parser);
      }
      return reader;
    } catch (IOException malformed) {
      throw new UncheckedIOException(malformed);
    }
  }

  static byte[] write(Writer writer) {
    var bytes = new ByteArrayOutputStream(128);
    try (var object = FACTORY.createGenerator(bytes)) {
      object.writeStartObject();
      writer.fields(object);
      object.writeEndObject();
    } catch (IOException impossible) {
      throw new UncheckedIOException(impossible);
    }
    return bytes.toByteArray();
  }
}
