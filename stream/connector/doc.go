// Package connector is the contracts between the batch loop and the outside: a [Source] can be
// read again, and a [Sink] can tell whether it has a batch already. Exactly once rests on the two.
//
// The packages under connectors implement them, and connectors/connectortest checks that one does.
package connector
