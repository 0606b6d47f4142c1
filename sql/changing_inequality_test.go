package sql_test

import "testing"

func TestARowWithNoPairIsNotLostToAnInequalityThatWouldFailOnIt(t *testing.T) {
	for _, query := range []string{
		"SELECT id FROM STREAM t WHERE NOT EXISTS (SELECT 1 FROM STREAM log WHERE log.k = t.k AND 10 DIV t.v > log.v)",
		"SELECT id FROM STREAM t LEFT JOIN STREAM log ON log.k = t.k AND 10 DIV t.v > log.v",
		"SELECT id FROM STREAM log RIGHT JOIN STREAM t ON log.k = t.k AND 10 DIV t.v > log.v",
	} {
		s := newStepper(t, rowsTables+"INSERT INTO events "+query)
		s.expect(step{"t": {`{"id":1,"k":"p","v":0}`}, "log": {`{"k":"q","v":1}`}}, "events", `{"op":"c","before":null,"after":{"id":1}}`)
		if rejected := s.rejected(); len(rejected) > 0 {
			t.Errorf("%s rejected %v", query, rejected)
		}
	}
}
