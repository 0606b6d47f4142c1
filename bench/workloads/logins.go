package workloads

import (
	"cmp"
	"iter"
	"slices"
)

// The pattern is three failed logins and then a success. With these numbers, about one record in fifty ends a match.
const (
	loginsPerUser  = 55 // in 1,000 s
	failedPercent  = 40
	failuresInARow = 3
	patternWithin  = 60 * second
)

var loginsInput = &Input{Name: "logins", Generate: generateLogins}

type login struct {
	n, user int
	failed  bool
	time    int64
}

func members(spec Spec) int { return max(1, spec.Density/loginsPerUser) }

func logins(spec Spec) iter.Seq[login] {
	return func(yield func(login) bool) {
		r := spec.random(facts)
		for n := range spec.Records {
			l := login{n, r.key(members(spec)), r.IntN(100) < failedPercent, spec.time(n) + r.Int64N(disorder)}
			if spec.closes(n) {
				l.failed, l.time = true, spec.time(spec.Records)+closingDelay
			}
			if !yield(l) {
				return
			}
		}
	}
}

func generateLogins(spec Spec, emit func([]byte)) {
	r := spec.random(filler)
	var o object
	for l := range logins(spec) {
		outcome := "success"
		if l.failed {
			outcome = "failure"
		}
		o = o.open().number("login_id", int64(l.n)).id("user_id", spec.id(l.user)).text("outcome", outcome).text("device", r.pick(devices)).
			text("country", r.pick(countries)).number("login_time", l.time).address("ip_address", r).close()
		emit(o)
	}
}

func solvePattern(spec Spec) Answer {
	byUser := make([][]login, members(spec))
	for l := range logins(spec) {
		byUser[l.user] = append(byUser[l.user], l)
	}
	a := newAnswer()
	for user, all := range byUser {
		slices.SortStableFunc(all, func(x, y login) int { return cmp.Compare(x.time, y.time) })
		failures := 0
		for i, l := range all {
			if l.failed {
				failures++
				continue
			}
			if failures >= failuresInARow && l.time-all[i-failuresInARow].time < patternWithin {
				a.add(id("user_id", spec.id(user)) + number("first_failure", int64(all[i-failuresInARow].n)) + number("login_id", int64(l.n)) + instant("ended", l.time))
			}
			failures = 0
		}
	}
	return a
}
