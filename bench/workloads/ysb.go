package workloads

import (
	"fmt"
	"time"
)

// The Yahoo Streaming Benchmark. Times are in milliseconds.
const (
	ysbAds         = 1000
	ysbCampaigns   = 100
	ysbEventsPerMs = 10
	ysbWindow      = 10_000
	ysbDisorder    = 2_000 // less than the jobs' watermark delay, so no event is late
)

var (
	adTypes    = []string{"banner", "modal", "sponsored-search", "mail", "mobile"}
	eventTypes = []string{"view", "click", "purchase"}
)

type campaignWindow struct {
	campaign string
	start    int64
}

type ysbRow struct {
	Start    time.Time `json:"window_start"`
	Campaign string    `json:"campaign_id"`
	Views    int64     `json:"views"`
}

func (r ysbRow) split() (campaignWindow, int64) {
	return campaignWindow{r.Campaign, r.Start.UnixMilli()}, r.Views
}

func generateYSB(spec Spec, emit Emit) Dataset {
	r := spec.random()
	campaigns, ads := make([]string, ysbCampaigns), make([]string, ysbAds)
	for i := range campaigns {
		campaigns[i] = r.uuid()
	}
	table := []byte("ad_id,campaign_id\n")
	for i := range ads {
		ads[i] = r.uuid()
		table = fmt.Appendf(table, "%s,%s\n", ads[i], campaigns[i%ysbCampaigns])
	}

	views := map[campaignWindow]int64{}
	var line []byte
	for i := range spec.Records {
		n, eventType := r.IntN(ysbAds), r.pick(eventTypes)
		ad, at := ads[n], epoch+int64(i/ysbEventsPerMs+r.IntN(ysbDisorder))
		if i >= spec.Records-spec.Partitions {
			// Spark cannot be told that a stream has ended, so each partition's last event
			// closes every window. It passes the filter, which may run before the
			// watermark, and its unknown ad keeps it out of the answer.
			ad, eventType, at = r.uuid(), "view", at+time.Minute.Milliseconds()
		} else if eventType == "view" {
			views[campaignWindow{campaigns[n%ysbCampaigns], at - at%ysbWindow}]++
		}
		line = fmt.Appendf(line[:0],
			`{"user_id":"%s","page_id":"%s","ad_id":"%s","ad_type":"%s","event_type":"%s","event_time":%d,"ip_address":"10.%d.%d.%d"}`,
			r.uuid(), r.uuid(), ad, r.pick(adTypes), eventType, at, r.IntN(256), r.IntN(256), r.IntN(256))
		emit(i%spec.Partitions, line)
	}
	return Dataset{
		Files:    map[string][]byte{"ads.csv": table},
		NewCheck: answer[ysbRow, campaignWindow, int64]{want: views}.newCheck,
	}
}
