package workloads

import (
	"cmp"
	"iter"
	"slices"

	"github.com/go-json-experiment/json"
)

// Clicks are the input of four workloads. The numbers of keys are such that ten records give
// about three rows of sliding, and six of sessions.
const (
	clicksPerPage = 1667 // in 1,000 s
	clicksPerUser = 55

	slidingSize = 10 * second
	slidingStep = 2 * second
	sessionGap  = 10 * second

	rollingFrame = 300 * second
)

var (
	devices = []string{"desktop", "mobile"}

	clicksInput = &Input{Name: "clicks", Generate: generateClicks}
)

type click struct {
	user, page  int
	device      string
	dwell, time int64
}

func pages(spec Spec) int    { return max(1, spec.Density/clicksPerPage) }
func visitors(spec Spec) int { return max(1, spec.Density/clicksPerUser) }

func clicks(spec Spec) iter.Seq2[int, click] {
	return func(yield func(int, click) bool) {
		r := spec.random(facts)
		for n := range spec.Records {
			c := click{r.key(visitors(spec)), r.key(pages(spec)), r.pick(devices), r.Int64N(60 * second), spec.time(n) + r.Int64N(disorder)}
			if spec.closes(n) {
				c.time = spec.time(spec.Records) + closingDelay
			}
			if !yield(n, c) {
				return
			}
		}
	}
}

func generateClicks(spec Spec, emit func([]byte)) {
	r := spec.random(filler)
	var o object
	for n, c := range clicks(spec) {
		o = o.open().number("click_id", int64(n)).id("user_id", spec.id(c.user)).id("page_id", ^spec.id(c.page)).
			text("device", c.device).text("country", r.pick(countries)).number("dwell_ms", c.dwell).
			number("click_time", c.time).address("ip_address", r).close()
		emit(o)
	}
}

// timesBy returns the times of each key's clicks, in order.
func timesBy(spec Spec, keys int, key func(click) int) [][]int64 {
	times := make([][]int64, keys)
	for _, c := range clicks(spec) {
		times[key(c)] = append(times[key(c)], c.time)
	}
	for _, list := range times {
		slices.Sort(list)
	}
	return times
}

func solveSliding(spec Spec) Answer {
	a := newAnswer()
	for page, times := range timesBy(spec, pages(spec), func(c click) int { return c.page }) {
		for start := epoch - slidingSize; len(times) > 0 && start <= times[len(times)-1]; start += slidingStep {
			from, _ := slices.BinarySearch(times, start)
			if to, _ := slices.BinarySearch(times, start+slidingSize); to > from {
				a.addWindow(spec, start+slidingSize, instant("window_start", start)+id("page_id", ^spec.id(page))+number("clicks", int64(to-from)))
			}
		}
	}
	return a
}

func solveSessions(spec Spec) Answer {
	a := newAnswer()
	for user, times := range timesBy(spec, visitors(spec), func(c click) int { return c.user }) {
		for run := range sessions(times) {
			end := run[len(run)-1] + sessionGap
			a.addWindow(spec, end, id("user_id", spec.id(user))+instant("session_start", run[0])+instant("session_end", end)+number("clicks", int64(len(run))))
		}
	}
	return a
}

// sessions cuts sorted times wherever two are more than the gap apart.
func sessions(times []int64) iter.Seq[[]int64] {
	return func(yield func([]int64) bool) {
		from := 0
		for to := 1; to <= len(times); to++ {
			if to == len(times) || times[to]-times[to-1] > sessionGap {
				if !yield(times[from:to]) {
					return
				}
				from = to
			}
		}
	}
}

func solveRolling(spec Spec) Answer {
	type numbered struct {
		click
		n int
	}
	byUser := make([][]numbered, visitors(spec))
	for n, c := range clicks(spec) {
		byUser[c.user] = append(byUser[c.user], numbered{c, n})
	}
	a := newAnswer()
	for user, all := range byUser {
		slices.SortFunc(all, func(x, y numbered) int { return cmp.Compare(x.time, y.time) })
		from, to, sum := 0, 0, int64(0)
		for _, c := range all {
			for ; to < len(all) && all[to].time <= c.time; to++ {
				sum += all[to].dwell
			}
			for ; all[from].time < c.time-rollingFrame; from++ {
				sum -= all[from].dwell
			}
			a.addWindow(spec, c.time+1, number("click_id", int64(c.n))+id("user_id", spec.id(user))+number("mean_dwell", sum/int64(to-from)))
		}
	}
	return a
}

func solveETL(spec Spec) Answer {
	a := newAnswer()
	for n, c := range clicks(spec) {
		if c.device == "mobile" {
			a.add(number("click_id", int64(n)) + id("user_id", spec.id(c.user)) + id("page_id", ^spec.id(c.page)) +
				number("dwell_ms", c.dwell) + number("click_time", c.time))
		}
	}
	return a
}

func traceETL(Spec) Tracer {
	return func(text []byte) ([]int, error) {
		var row struct {
			Click int `json:"click_id"`
		}
		err := json.Unmarshal(text, &row)
		return []int{row.Click}, err
	}
}
