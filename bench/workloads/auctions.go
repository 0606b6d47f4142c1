package workloads

import (
	"fmt"
	"iter"
	"math"
	"strconv"
	"strings"
)

// The input of Nexmark, an auction site. Of every 50 events one is a new person, three are new
// auctions, and the rest are bids. They come in the order of their times.
const (
	round           = 50
	auctionsInRound = 3
	firstID         = 1000

	activePeople = 1000 // this many of the newest people sell and bid
	openAuctions = 100  // this many of the newest auctions get the bids
	lead         = 10   // a bid may name a person or an auction this far ahead of the latest
	hotFor       = 100  // a hot person or auction stays so while this many new ones come
	channels     = 10_000
	sideKeys     = 10_000
)

var (
	firstNames  = []string{"Ada", "Bo", "Chidi", "Dana", "Emre", "Farah", "Gus", "Hana"}
	lastNames   = []string{"Abe", "Berg", "Costa", "Diaz", "Egan", "Faro", "Gill", "Holm"}
	cities      = []string{"Bend", "Boise", "Cheyenne", "Fresno", "Kent", "Phoenix", "Portland", "Seattle"}
	states      = []string{"AZ", "CA", "ID", "OR", "WA", "WY"}
	hotChannels = []string{"Apple", "Google", "Facebook", "Baidu"}

	// Filler is cut from this. The lengths give a person 200 bytes of values, an auction 500 and a bid 100.
	letters = func() string {
		r, text := Spec{}.random(tables), make([]byte, 1<<12)
		for i := range text {
			text[i] = 'a' + byte(r.IntN(26))
		}
		return string(text)
	}()

	auctionsInput = &Input{Name: "auctions", Generate: generateAuctionEvents, Tables: sideTable}
)

type person struct {
	id, time          int64
	name, city, state string
}

type auction struct{ id, time, expires, seller, category int64 }

type bid struct {
	auction, bidder, price, time int64
	channel                      int // the first few are hot
	extra                        string
}

// auctionEvent has one of the three.
type auctionEvent struct {
	person  *person
	auction *auction
	bid     *bid
}

func (r random) letters(mean int) string {
	from := r.IntN(len(letters) / 2)
	return letters[from : from+mean*4/5+r.IntN(mean*2/5+1)]
}

// price is from 1 to a million dollars, in cents, evenly on a logarithmic scale.
func (r random) price() int64 { return int64(math.Round(100 * math.Pow(10, 6*r.Float64()))) }

// among draws the id of a person or an auction. One draw in coldOneIn gives a random recent id, and the others give the current hot id.
func (r random) among(latest, recent int64, coldOneIn int) int64 {
	if r.IntN(coldOneIn) > 0 {
		return firstID + latest/hotFor*hotFor
	}
	from := max(0, latest-recent)
	return firstID + from + r.Int64N(latest-from+1+lead)
}

// auctionEvents yields the events, and reuses the values that they point to. It ends with one event of
// each kind, late enough to close all windows.
func auctionEvents(spec Spec) iter.Seq[auctionEvent] {
	return func(yield func(auctionEvent) bool) {
		r := spec.random(facts)
		p, a, b := &person{id: firstID - 1}, &auction{id: firstID - 1}, &bid{}
		for n := range spec.Records {
			place, now := n%round, spec.time(n)
			if fromEnd := spec.Records - n; fromEnd <= 3 {
				place, now = [...]int{round - 1, 1, 0}[fromEnd-1], spec.time(spec.Records)+closingDelay
			}
			var e auctionEvent
			switch people, auctions := p.id-firstID, a.id-firstID; {
			case place == 0:
				*p, e.person = person{p.id + 1, now, r.pick(firstNames) + " " + r.pick(lastNames), r.pick(cities), r.pick(states)}, p
			case place <= auctionsInRound:
				meanLength := spec.time(openAuctions*round/auctionsInRound) - epoch
				*a, e.auction = auction{a.id + 1, now, now + 1 + r.Int64N(2*meanLength+1), r.among(people, activePeople, 4), 10 + r.Int64N(5)}, a
			default:
				*b, e.bid = bid{r.among(auctions, openAuctions, 2), r.among(people, activePeople, 4), r.price(), now, r.IntN(len(hotChannels)), r.letters(68)}, b
				if r.IntN(2) == 0 {
					b.channel = len(hotChannels) + r.IntN(channels)
				}
			}
			if !yield(e) {
				return
			}
		}
	}
}

func bids(spec Spec) iter.Seq[*bid] {
	return func(yield func(*bid) bool) {
		for e := range auctionEvents(spec) {
			if e.bid != nil && !yield(e.bid) {
				return
			}
		}
	}
}

// channel is where bids come from. Nine in ten of the cold ones have an id in their URL.
type channel struct {
	name, url, id string
	folders       [3]string
}

var allChannels = func() []channel {
	r, all := Spec{}.random(tables), make([]channel, len(hotChannels)+channels)
	for i := range all {
		c := channel{name: fmt.Sprint("channel-", i), folders: [3]string{r.letters(5), r.letters(5), r.letters(5)}}
		c.url = "https://www.example.com/" + strings.Join(c.folders[:], "/") + "/item.htm?query=1"
		if i < len(hotChannels) {
			c.name, c.id = hotChannels[i], strconv.Itoa(i)
		} else if r.IntN(10) > 0 {
			c.id = strconv.Itoa(r.IntN(math.MaxInt32))
			c.url += "&channel_id=" + c.id
		}
		all[i] = c
	}
	return all
}()

func generateAuctionEvents(spec Spec, emit func([]byte)) {
	r := spec.random(filler)
	var o object
	for e := range auctionEvents(spec) {
		switch p, a, b := e.person, e.auction, e.bid; {
		case p != nil:
			o = o.open().text("kind", "person").number("id", p.id).text("name", p.name).text("email", r.letters(7)+"@example.com").
				id("credit_card", r.Uint64()).text("city", p.city).text("state", p.state).number("ms", p.time).text("extra", r.letters(130))
		case a != nil:
			opening := r.price()
			o = o.open().text("kind", "auction").number("id", a.id).text("item", r.letters(12)).text("description", r.letters(50)).
				number("initial_bid", opening).number("reserve", opening+r.price()).number("ms", a.time).number("expires", a.expires).
				number("seller", a.seller).number("category", a.category).text("extra", r.letters(380))
		default:
			o = o.open().text("kind", "bid").number("auction", b.auction).number("bidder", b.bidder).number("price", b.price).
				text("channel", allChannels[b.channel].name).text("url", allChannels[b.channel].url).number("ms", b.time).text("extra", b.extra)
		}
		emit(o.close())
	}
}

func sideValue(key int64) string { return "value-" + strconv.FormatInt(key, 10) }

func sideTable(Spec) map[string][]byte {
	table := []byte("side_key,side_value\n")
	for key := range int64(sideKeys) {
		table = fmt.Appendf(table, "%d,%s\n", key, sideValue(key))
	}
	return map[string][]byte{"side.csv": table}
}
