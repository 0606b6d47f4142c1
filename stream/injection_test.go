package stream_test

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/internal/storage/storagetest"
	"github.com/streamd/streamd/rdd/rddtest"
	"github.com/streamd/streamd/scheduler"
)

type fault string

const (
	powerCut     fault = "power cuts"
	killedDriver fault = "killed drivers"
	secondDriver fault = "second drivers"
	fullDisk     fault = "full disks"
	ioError      fault = "I/O errors"
	killedWorker fault = "killed workers"
	zombieWorker fault = "workers given up that ran on"
	slowTask     fault = "slow tasks and writes"
	lostResult   fault = "lost results"
	twinResult   fault = "repeated results"
	lostAnswer   fault = "lost answers of a sink"
	lostBlock    fault = "lost shuffle blocks"
	spoiltBlock  fault = "damaged shuffle blocks"
)

// odds says about how many chances each fault lets pass.
var odds = map[fault]uint64{
	powerCut: 250, killedDriver: 150, secondDriver: 150, fullDisk: 500, ioError: 500, killedWorker: 200, zombieWorker: 80,
	slowTask: 100, lostResult: 60, twinResult: 60, lostAnswer: 30, lostBlock: 25, spoiltBlock: 25,
}

// mostOfAFault keeps a simulation below the number of losses at which the scheduler gives a task up.
const mostOfAFault = 2

var errInjected = errors.New("injected")

// life is one start of a driver, with its workers. It is their network.
type life struct {
	*simulation
	name    string
	ctx     context.Context
	kill    context.CancelFunc
	cluster rddtest.Cluster
	over    func()       // has the next driver start
	thaws   atomic.Int64 // when it goes on, if it is frozen
	hurt    atomic.Bool  // one of its calls was made to fail
}

func (l *life) strikes(f fault, chance string) bool {
	return l.ctx.Err() == nil && l.simulation.strikes(f, l.name+" "+chance)
}

// delay lets some time pass, and now and then a lot.
func (l *life) delay(ctx context.Context, chance string) {
	most := 2 * time.Millisecond
	if l.strikes(slowTask, chance) {
		most = 15 * time.Second
	}
	sleep(ctx, l.upTo(most, l.name+chance))
}

func sleep(ctx context.Context, d time.Duration) {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
}

func (l *life) awaitThaw() { sleep(l.ctx, time.Until(time.Unix(0, l.thaws.Load()))) }

func (l *life) threatenWorker(chance string) {
	if l.cluster.Workers > 0 && l.strikes(killedWorker, chance) {
		l.cluster.Add()
		l.cluster.Lose(int(l.roll(l.name+"victim") % 16))
	}
}

// Message implements rddtest.Network.
func (l *life) Message(ctx context.Context, worker string, m scheduler.Message) {
	if m.Launch == nil {
		return
	}
	if l.delay(ctx, "to "+worker); l.strikes(zombieWorker, worker) {
		l.cluster.Add()
		l.cluster.Abandon(worker)
		sleep(ctx, l.upTo([]time.Duration{5 * time.Millisecond, 5 * time.Second}[l.roll(worker)%2], worker))
	}
}

// Result implements rddtest.Network.
func (l *life) Result(ctx context.Context, worker string, r scheduler.Result, deliver func(scheduler.Result)) {
	l.delay(ctx, "from "+worker)
	l.threatenWorker(worker)
	if l.awaitThaw(); ctx.Err() != nil {
		return
	}
	if r.Failure == nil && l.strikes(lostResult, worker) {
		r.Value, r.Failure = nil, &scheduler.Failure{Message: "its result was lost", Retry: true}
	}
	if deliver(r); l.strikes(twinResult, worker) {
		deliver(r)
	}
}

// Piece implements rddtest.Network.
func (l *life) Piece(holder string, piece []byte) ([]byte, error) {
	if l.threatenWorker("fetch " + holder); l.strikes(lostBlock, holder) {
		return nil, errors.New("the block was lost")
	}
	if l.strikes(spoiltBlock, holder) {
		piece = slices.Clone(piece)
		piece[l.roll("byte")%uint64(len(piece))] ^= 0x10
	}
	return piece, nil
}

// process is a driver or a worker. Once its context ends it is dead, and changes nothing.
type process struct {
	*life
	alive  context.Context
	drives bool
}

func (p *process) store(folder string) storage.Tree {
	return storage.DirOn(p.disk.Mount(p.call), folder)
}

// step comes before each thing that a process does to the world, and is where it may stall or die.
func (p *process) step(chance string, writes bool) error {
	if p.delay(p.alive, chance); p.drives {
		if p.strikes(secondDriver, chance) {
			p.thaws.Store(time.Now().Add(p.upTo([]time.Duration{50 * time.Millisecond, 20 * time.Second}[p.roll("freeze")%2], "freeze")).UnixNano())
			p.over()
		}
		p.awaitThaw()
	}
	if writes && p.alive.Err() == nil {
		if p.countWrite(p.life); p.strikes(powerCut, chance) {
			p.cutPower(func() bool { return p.roll("luck")%4 == 0 })
		} else if p.strikes(killedDriver, chance) {
			p.kill()
		}
		p.threatenWorker(chance)
	}
	return p.alive.Err()
}

func (p *process) call(c storagetest.Call) error {
	folder := path.Base(path.Dir(c.Path))
	if strings.Contains(folder, "-") {
		folder = "sink" // whose name is random, and must not steer the simulation
	}
	chance, err := c.Name+" in "+folder, p.alive.Err()
	// These are read under locks, and the fake clock stands still while anyone waits for a lock.
	if c.Name != "open" || folder != "state" && folder != "tables" {
		err = p.step(chance, c.Writes)
	}
	if c.Grows && p.strikes(fullDisk, chance) {
		p.fullUntil.Store(time.Now().Add(p.upTo(2*time.Second, "full")).UnixNano())
	}
	if err == nil && (c.Grows && time.Now().UnixNano() < p.fullUntil.Load() || p.strikes(ioError, chance)) {
		p.hurt.Store(true)
		return fmt.Errorf("no space or a bad sector (%w)", errInjected)
	}
	return err
}
