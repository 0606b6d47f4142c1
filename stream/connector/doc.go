// Package connector defines the contracts between the batch loop and external systems. A [Source] can be read again, and a
// [Sink] can tell whether it already has a batch. Exactly-once delivery rests on those two abilities.
//
// The packages under connectors implement the contracts, and connectors/connectortest checks an implementation.
package connector
