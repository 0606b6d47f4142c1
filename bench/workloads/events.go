package workloads

import (
	"fmt"
	"iter"
	"strconv"
	"time"
)

// Events are what a web site's analytics library sends: nested objects of about 650 bytes, with optional fields, escapes and ISO
// times. Three kinds of client write their keys in three orders, and a few users make much of the traffic.
const (
	eventsPerUser  = 15 // in 1,000 s
	resentPercent  = 3  // of the events repeat one of the last resendWithin
	resendWithin   = 100
	orderPercent   = 4
	pagePercent    = 60
	unknownPercent = 30 // of the users have not logged in
)

var eventsInput = &Input{Name: "events", Generate: generateEvents, UsualPartitions: 12, Compression: "lz4"}

var (
	sites     = []string{"www.shop.example", "m.shop.example", "help.shop.example"}
	sections  = []string{"products", "collections/summer", "blog/posts", "account/orders"}
	campaigns = []string{"", "", "newsletter", "search", "partner-site"}
	titles    = []string{"Linen shirts", `The "Fjord" jacket`, "Café crème mugs", "Sale: 20% off\tall boots", "Größentabelle", "Your basket"}
	actions   = []string{"Product Viewed", "Product Added", "Cart Viewed", "Signed In"}
	agents    = []string{
		"Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/131.0.0.0 Safari/537.36",
		"Mozilla/5.0 (iPhone; CPU iPhone OS 18_1 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Mobile/15E148",
		"Mozilla/5.0 (X11; Linux x86_64; rv:133.0) Gecko/20100101 Firefox/133.0",
		"Mozilla/5.0 (Linux; Android 14; Pixel 8) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/131.0.0.0 Mobile Safari/537.36",
		"Mozilla/5.0 (compatible; ExampleBot/2.1; +https://bot.example/about)",
	}
)

const orderCompleted = "Order Completed"

type event struct {
	n, user              int    // a resent event keeps the n of its first sending
	action               string // empty for a page view
	site, section, title string
	campaign             string
	item                 int
	cents, time          int64
}

// These follow from the user.
func (e event) country() string { return countries[e.user%len(countries)] }
func (e event) agent() string   { return agents[e.user/7%len(agents)] }
func (e event) known() bool     { return e.user*37%100 >= unknownPercent }
func (e event) email() string   { return "User." + strconv.Itoa(e.user) + "@Mail.example" }

func (e event) path() string { return "/" + e.section + "/" + strconv.Itoa(e.item) }

func (e event) url() string {
	if e.campaign == "" {
		return "https://" + e.site + e.path()
	}
	return "https://" + e.site + e.path() + "?ref=home&utm_source=" + e.campaign + "&utm_medium=web"
}

func events(spec Spec) iter.Seq[event] {
	return func(yield func(event) bool) {
		r, users := spec.random(facts), float64(max(1, spec.Density/eventsPerUser))
		// A repeat must not be late, however sparse the input is.
		recent := make([]event, min(resendWithin, 1+spec.Density/1000))
		for n := range spec.Records {
			skew := r.Float64()
			e := event{
				n: n, user: int(users * skew * skew), site: r.pick(sites), section: r.pick(sections), title: r.pick(titles), campaign: r.pick(campaigns),
				item: r.IntN(50_000), time: spec.time(n) + r.Int64N(disorder),
			}
			if kind := r.IntN(100); kind < orderPercent {
				e.action, e.cents = orderCompleted, 100+r.Int64N(30_000)
			} else if kind < 100-pagePercent {
				e.action = r.pick(actions)
			}
			sent := e
			if spec.closes(n) {
				sent.time = spec.time(spec.Records) + closingDelay + minute
			} else if r.IntN(100) < resentPercent && n >= len(recent) {
				sent = recent[r.IntN(len(recent))]
			}
			recent[n%len(recent)] = sent
			if spec.time(n)-sent.time > second/2 {
				recent[n%len(recent)], sent = e, e
			}
			if !yield(sent) {
				return
			}
		}
	}
}

const minute = 60 * second

func isoTime(ms int64) string { return time.UnixMilli(ms).UTC().Format("2006-01-02T15:04:05.000Z") }

func generateEvents(spec Spec, emit func([]byte)) {
	r := spec.random(filler)
	var o object
	for e := range events(spec) {
		identity := func() {
			o = o.id("message_id", ^spec.id(e.n)).id("anonymous_id", spec.id(e.user))
			if e.known() {
				o = o.text("user_id", "u"+strconv.Itoa(e.user)).begin("traits").text("email", e.email()).text("plan", r.pick([]string{"free", "plus"})).end()
			}
		}
		kind := func() {
			if e.action == "" {
				o = o.text("type", "page")
			} else {
				o = o.text("type", "track").text("event", e.action)
			}
			o = o.text("timestamp", isoTime(e.time)).text("sent_at", isoTime(e.time+r.Int64N(300)))
		}
		context := func() { o = appendContext(o, e, r) }
		properties := func() { o = appendProperties(o, e, r) }
		o = o.open()
		for _, part := range [][]func(){{identity, kind, context, properties}, {kind, properties, context, identity}, {context, identity, properties, kind}}[e.user%3] {
			part()
		}
		emit(o.close())
	}
}

func appendContext(o object, e event, r random) object {
	o = o.begin("context").address("ip", r).text("user_agent", e.agent()).begin("location").text("country", e.country()).end()
	o = o.begin("page").text("url", e.url()).text("path", e.path()).escaped("title", e.title, e.user%3 == 0)
	if r.IntN(3) == 0 {
		o = o.text("referrer", "https://search.example/?q="+strconv.Itoa(r.IntN(1_000_000)))
	}
	return o.end().begin("library").text("name", "analytics.js").text("version", "4."+strconv.Itoa(e.user%12)).end().end()
}

func appendProperties(o object, e event, r random) object {
	switch e.action {
	case "":
		return o.begin("properties").number("load_ms", r.Int64N(4000)).end()
	case orderCompleted:
		o = fmt.Appendf(o.begin("properties").uuid("order_id", r).name("revenue"), "%d.%02d,", e.cents/100, e.cents%100)
		o = append(o.name("products"), '[')
		for range 1 + r.IntN(3) {
			o = append(o, '{').text("sku", "SKU-"+strconv.Itoa(r.IntN(50_000))).number("quantity", 1+r.Int64N(3)).end()
		}
		return append(o[:len(o)-1], ']', ',').end()
	}
	return o.begin("properties").text("sku", "SKU-"+strconv.Itoa(e.item)).null("coupon").end()
}
