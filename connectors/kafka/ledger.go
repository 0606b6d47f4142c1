package kafka

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/big"
	"net/url"
	"strconv"
	"strings"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"golang.org/x/sync/errgroup"

	"github.com/streamd/streamd/connectors/internal/deliver"
	"github.com/streamd/streamd/stream/connector"
)

// ledger is one output's state on the brokers, stored as notes in consumer groups. A slot is the number of a task's partition:
//
//	PREFIX:PIPELINE:OUTPUT:7       the marker of slot 7: the last batch whose partition 7 it published
//	PREFIX:PIPELINE:OUTPUT:driver  the head: the newest driver's epoch, and the markers it last saw
//	PREFIX:topic:TOPIC             the pipeline that last wrote the topic
//
// A marker or the head is written only under the transactional id with the same name, by a producer that read it after
// InitProducerId. That request completes the id's open transaction and fences its earlier producers, so each write is a
// compare-and-set. Rows commit with their marker. So only one attempt at a partition publishes, and the others are fenced or find
// the marker.
//
// A new driver writes the head, and then initialises a producer for every slot. So an older driver's task has either been fenced, or
// initialises later and finds the new head.
//
// Brokers expire notes, oldest first, and an expired marker looks like one that was never written. So the driver keeps renewing the
// head. Every marker is either copied into the head or younger than the head. While the head is within the brokers' retention, no
// marker that matters is missing.
type ledger struct {
	client *client
	config *SinkConfig
	out    connector.Output
}

const (
	slotsAtOnce = 16 // how many slots are read or fenced concurrently
	renewEvery  = 30 * time.Minute
)

// head is the text of the driver's note, whose number is its epoch.
type head struct {
	Epoch   int64     `json:"-"`
	Renewed time.Time `json:"renewed"`
	Batch   int64     `json:"batch"` // the highest marker
	Slots   *big.Int  `json:"slots"` // a bit for each slot with that marker
}

// observe merges a slot's marker into the head.
func (h *head) observe(slot int, batch int64) {
	if batch > h.Batch {
		h.Batch, h.Slots = batch, new(big.Int)
	}
	if batch == h.Batch {
		h.Slots.SetBit(h.Slots, slot, 1)
	}
}

const sinkPlace deliver.Place = "topic"

func (l ledger) stem() string {
	return l.config.IDPrefix + ":" + l.out.Pipeline + ":" + url.QueryEscape(l.out.Name) + ":"
}

func (l ledger) slotID(slot int) string { return l.stem() + strconv.Itoa(slot) }
func (l ledger) headID() string         { return l.stem() + "driver" }
func (l ledger) ownerID() string        { return l.config.IDPrefix + ":topic:" + l.config.Topic }
func (l ledger) owner() note            { return note{text: l.out.Pipeline} }

// slotsAmong returns the slots of this output that ids name.
func (l ledger) slotsAmong(ids []string) (slots []int) {
	stem := l.stem()
	for _, id := range ids {
		suffix, ours := strings.CutPrefix(id, stem)
		if slot, err := strconv.ParseUint(suffix, 10, 16); ours && err == nil {
			slots = append(slots, int(slot))
		}
	}
	return slots
}

// readHead returns the head. If there is none, as after it has expired, Epoch is negative and Renewed is zero.
func (l ledger) readHead(ctx context.Context, when reading) (head, error) {
	n, err := l.client.readNote(ctx, l.headID(), l.config.Topic, when)
	h := head{Epoch: n.number, Slots: new(big.Int)}
	if err == nil && n.exists() && (json.Unmarshal([]byte(n.text), &h) != nil || h.Slots == nil) {
		err = fmt.Errorf("the offsets of group %s were changed by hand; delete the group", l.headID())
	}
	return h, err
}

// published returns the last batch that a slot has published, or a negative number.
func (l ledger) published(ctx context.Context, slot int, when reading) (int64, error) {
	h, err := l.readHead(ctx, when)
	if err != nil {
		return 0, err
	}
	if h.Epoch > l.out.Epoch {
		return 0, deliver.ErrSuperseded
	}
	marker, err := l.client.readNote(ctx, l.slotID(slot), l.config.Topic, when)
	if h.Slots.Bit(slot) == 1 {
		return max(h.Batch, marker.number), err
	}
	return marker.number, err
}

// claim returns the only producer that may publish a batch in a slot, or nil if the batch is already published there.
func (l ledger) claim(ctx context.Context, slot int, batch int64) (*producer, error) {
	// Reading the marker first lets a stale attempt give up without fencing a live one.
	last, err := l.published(ctx, slot, atOnce)
	if err == nil && last < batch {
		var p *producer
		p, err = l.newProducer(ctx, l.slotID(slot))
		if err != nil {
			return nil, err
		}
		last, err = l.published(ctx, slot, onceSettled)
		if err == nil && last < batch {
			p.driver, p.published = l.out.Epoch, last
			return p, nil
		}
	}
	if err == nil && last > batch {
		err = sinkPlace.Ahead(last, batch)
	}
	return nil, err
}

// survey returns the head, with the slots' present markers merged into it.
func (l ledger) survey(ctx context.Context, headWhen, markersWhen reading) (head, error) {
	h, err := l.readHead(ctx, headWhen)
	if err != nil {
		return h, err
	}
	var groups []string
	err = l.client.persist(ctx, func() (err error) {
		groups, err = l.client.groups(ctx, l.config.Topic)
		return err
	})
	if err != nil {
		return h, err
	}
	slots := l.slotsAmong(groups)
	markers := make([]note, len(slots))
	var reading errgroup.Group
	reading.SetLimit(slotsAtOnce)
	for i, slot := range slots {
		reading.Go(func() (err error) {
			markers[i], err = l.client.readNote(ctx, l.slotID(slot), l.config.Topic, markersWhen)
			return err
		})
	}
	err = reading.Wait()
	for i, slot := range slots {
		h.observe(slot, markers[i].number)
	}
	return h, err
}

// renew writes the head under this driver's epoch, unless check returns an error. check may be nil.
func (l ledger) renew(ctx context.Context, check func(head) error) error {
	for {
		// If another driver has fenced this attempt, the next attempt reads the head and learns which driver is newer.
		if err := l.tryRenew(ctx, check); !is(err, kafkago.ProducerFenced, kafkago.InvalidProducerEpoch) {
			return err
		}
	}
}

func (l ledger) tryRenew(ctx context.Context, check func(head) error) error {
	p, err := l.newProducer(ctx, l.headID())
	if err != nil {
		return err
	}
	h, err := l.survey(ctx, onceSettled, atOnce)
	if err == nil && check != nil {
		err = check(h)
	}
	if err != nil {
		return err
	}
	if h.Epoch > l.out.Epoch {
		return deliver.ErrSuperseded
	}
	h.Renewed = time.Now().UTC()
	text, err := json.Marshal(h)
	if err != nil {
		return err
	}
	notes := map[string]note{l.headID(): {l.out.Epoch, string(text)}}
	if h.Batch > 0 {
		notes[l.ownerID()] = l.owner()
	}
	err = p.commit(ctx, notes)
	if err != nil {
		p.abort(ctx)
	}
	return err
}

// checkAlone refuses a new pipeline if another has written the topic.
func (l ledger) checkAlone(ctx context.Context, from connector.Resume) error {
	if from.Planned > 0 || from.Share {
		return nil
	}
	owner, err := l.client.readNote(ctx, l.ownerID(), l.config.Topic, atOnce)
	if err == nil && owner.exists() && owner.text != l.out.Pipeline {
		return sinkPlace.Taken(owner.text)
	}
	return err
}

// takeOver checks the ledger against the checkpoint's log, and fences off earlier drivers. The checks come first, so a start that is
// refused does not disturb a running driver.
func (l ledger) takeOver(ctx context.Context, from connector.Resume) error {
	if err := l.checkAlone(ctx, from); err != nil {
		return err
	}
	check := func(h head) error { return l.agrees(ctx, h, from) }
	if err := l.renew(ctx, check); err != nil {
		return err
	}

	var ids []string
	err := l.client.persist(ctx, func() (err error) {
		ids, err = l.client.transactions(ctx, l.config.Topic)
		return err
	})
	slots := l.slotsAmong(ids)
	if err != nil || len(slots) == 0 {
		return err
	}
	// Fencing also aborts the transactions that a dead run left open, including in slots that this run may never use.
	var fencing errgroup.Group
	fencing.SetLimit(slotsAtOnce)
	for _, slot := range slots {
		fencing.Go(func() error {
			_, err := l.newProducer(ctx, l.slotID(slot))
			return err
		})
	}
	if err := fencing.Wait(); err != nil {
		return err
	}
	h, err := l.survey(ctx, onceSettled, onceSettled)
	if err != nil {
		return err
	}
	return check(h)
}

// agrees returns an error if going on from the log could lose or double rows.
func (l ledger) agrees(ctx context.Context, h head, from connector.Resume) error {
	switch {
	case h.Batch > from.Planned:
		return sinkPlace.Ahead(h.Batch, from.Planned)
	case h.Epoch > l.out.Epoch:
		return sinkPlace.Superseded()
	case from.Planned == from.Done:
		return nil
	}
	// Each broker expires offsets in sweeps of its own, so the head may outlast a younger marker by some minutes.
	// The head's age must decide, and not its presence. The margin allows for clocks that differ.
	retention, err := l.client.offsetRetention(ctx, l.config.Topic)
	switch {
	case err != nil:
		return err
	case time.Since(h.Renewed) < retention-min(retention/10, time.Hour):
		return nil
	case l.config.ContinueOnDataLoss:
		slog.Warn("writing a batch whose markers may be gone; its rows may be doubled", "topic", l.config.Topic, "batch", from.Planned)
		return nil
	}
	return fmt.Errorf("batch %d may or may not have been written, and the markers that would tell may be gone (brokers drop "+
		"them after offsets.retention.minutes, or with the topic); to write it again, perhaps doubling its rows, set the sink's option "+
		"on_data_loss 'continue' (ContinueOnDataLoss in Go) for one run", from.Planned)
}
