package exec_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/streamd/streamd/connectors/discard"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql"
	"github.com/streamd/streamd/sql/table"
	"github.com/streamd/streamd/stream/connector"
)

// unwritable is a sink that would publish each partition by itself, and fails to.
type unwritable struct {
	connector.Sink
	begun atomic.Bool
}

func (*unwritable) Properties(record.Schema) connector.SinkProperties {
	return connector.SinkProperties{}
}

func (s *unwritable) Begin(context.Context, connector.Output, int64, int) (connector.Writer, error) {
	s.begun.Store(true)
	return nil, errors.New("no room")
}

func TestAnInsertPublishesNothingUntilItsQueryHasSucceeded(t *testing.T) {
	for last, sound := range map[string]bool{"'1'": true, "'one'": false} {
		sink := &unwritable{Sink: discard.Sink()}
		s := sql.NewSession(rdd.Local(), sql.Config{Connectors: []table.Connector{
			{Name: "mine", Sink: func(table.Spec) (connector.Sink, error) { return sink, nil }},
		}})
		var failure error
		for _, err := range s.Run(t.Context(), "test", `CREATE TABLE t USING mine;
			INSERT INTO t SELECT CAST(CASE WHEN id < 99999 THEN '0' ELSE `+last+` END AS INT) AS n FROM range(100000)`) {
			failure = errors.Join(failure, err)
		}
		s.Close()
		if failure == nil || sink.begun.Load() != sound || strings.Contains(failure.Error(), "may have been published") != sound {
			t.Errorf("with %s: began to write: %t, error: %v", last, sink.begun.Load(), failure)
		}
	}
}
