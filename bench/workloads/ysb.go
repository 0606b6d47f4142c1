package workloads

import (
	"fmt"
	"iter"
)

// The Yahoo Streaming Benchmark. Its number of keys and its rate of events are fixed, and do not depend on Spec.Density.
const (
	ysbAds         = 1000
	ysbCampaigns   = 100
	ysbEventsPerMs = 10
	ysbWindow      = 10 * second
	unknownAd      = ysbAds
)

var (
	adTypes    = []string{"banner", "modal", "sponsored-search", "mail", "mobile"}
	eventTypes = []string{"view", "click", "purchase"}

	adEventsInput = &Input{Name: "ads", Generate: generateAdEvents, Tables: adsTable}
)

type adEvent struct {
	ad   int
	kind string
	time int64
}

func adEvents(spec Spec) iter.Seq[adEvent] {
	return func(yield func(adEvent) bool) {
		r := spec.random(facts)
		for n := range spec.Records {
			e := adEvent{r.key(ysbAds), r.pick(eventTypes), epoch + int64(n/ysbEventsPerMs+r.IntN(disorder))}
			if spec.closes(n) {
				// It passes the filter, which may run before the watermark, but not the join.
				e = adEvent{unknownAd, "view", e.time + closingDelay}
			}
			if !yield(e) {
				return
			}
		}
	}
}

// adNames returns the identifiers of the ads, the unknown one too, and of the campaigns.
func adNames(spec Spec) (ads, campaigns []string) {
	r, names := spec.random(tables), make([]string, ysbCampaigns+ysbAds+1)
	for i := range names {
		names[i] = string(appendUUID(nil, r))
	}
	return names[ysbCampaigns:], names[:ysbCampaigns]
}

func adsTable(spec Spec) map[string][]byte {
	ads, campaigns := adNames(spec)
	table := []byte("ad_id,campaign_id\n")
	for i, ad := range ads[:ysbAds] {
		table = fmt.Appendf(table, "%s,%s\n", ad, campaigns[i%ysbCampaigns])
	}
	return map[string][]byte{"ads.csv": table}
}

func generateAdEvents(spec Spec, emit func([]byte)) {
	ads, _ := adNames(spec)
	r := spec.random(filler)
	var o object
	for e := range adEvents(spec) {
		o = o.open().uuid("user_id", r).uuid("page_id", r).text("ad_id", ads[e.ad]).text("ad_type", r.pick(adTypes)).
			text("event_type", e.kind).number("event_time", e.time).address("ip_address", r).close()
		emit(o)
	}
}

// keyWindow is one key's window, by its start.
type keyWindow struct {
	key   int
	start int64
}

func solveYSB(spec Spec) Answer {
	views := map[keyWindow]int64{}
	for e := range adEvents(spec) {
		if e.kind == "view" && e.ad != unknownAd {
			views[keyWindow{e.ad % ysbCampaigns, e.time - e.time%ysbWindow}]++
		}
	}
	_, campaigns := adNames(spec)
	a := newAnswer()
	a.key, a.counters = []string{"window_start", "campaign_id"}, []string{"views"}
	for w, n := range views {
		a.add(instant("window_start", w.start) + text("campaign_id", campaigns[w.key]) + number("views", n))
	}
	return a
}
