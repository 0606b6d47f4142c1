package http_test

import (
	"io"
	nethttp "net/http"
	"net/http/httptest"
	"testing"

	"github.com/streamd/streamd/connectors/http"
	"github.com/streamd/streamd/connectors/internal/rowtest"
)

func TestAnEnvelopeIsPostedWithItsNulls(t *testing.T) {
	bodies := make(chan string, 1)
	server := httptest.NewServer(nethttp.HandlerFunc(func(_ nethttp.ResponseWriter, r *nethttp.Request) {
		body, _ := io.ReadAll(r.Body)
		bodies <- string(body)
	}))
	defer server.Close()
	_, err := rowtest.Query(t, "CREATE TABLE o (n INT, PRIMARY KEY (n)) USING http OPTIONS (url '"+server.URL+"', envelope 'debezium'); INSERT INTO o VALUES (1)", http.Connector)
	rowtest.Must(t, err)
	rowtest.Equal(t, []string{<-bodies}, `[{"op":"c","before":null,"after":{"n":1}}]`)
}
