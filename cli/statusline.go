package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"

	"github.com/streamd/streamd/internal/service"
	"github.com/streamd/streamd/rdd"
)

// statusLine is a terminal's last line, which is redrawn, and which other output goes above.
type statusLine struct {
	mu      sync.Mutex
	shown   bool
	midLine bool // other output has not ended its line
}

func (s *statusLine) clear() {
	if s.shown {
		fmt.Fprint(os.Stderr, "\r\x1b[K")
		s.shown = false
	}
}

func (s *statusLine) draw(text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	width, _, err := term.GetSize(int(os.Stderr.Fd()))
	s.clear()
	if err == nil && width > 0 && !s.midLine && text != "" {
		fmt.Fprintf(os.Stderr, "%.*s", width-1, printable(text))
		s.shown = true
	}
}

type above struct {
	line *statusLine
	io.Writer
}

func (w above) Write(p []byte) (int, error) {
	w.line.mu.Lock()
	defer w.line.mu.Unlock()
	w.line.clear()
	if len(p) > 0 {
		w.line.midLine = p[len(p)-1] != '\n'
	}
	return w.Writer.Write(p)
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// showLine shows the result of text on the terminal's last line, and redraws it until stop is called.
func (a *app) showLine(text func() string) (stop func()) {
	if !isTerminal(os.Stderr) || os.Getenv("TERM") == "dumb" || a.jsonLogs {
		return func() {}
	}
	line, stdout, stderr := &statusLine{}, a.stdout, a.stderr
	a.stderr = (above{line, stderr})
	if isTerminal(os.Stdout) {
		a.stdout = above{line, stdout}
	}
	a.setLog(a.level)
	done := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		for tick := time.Tick(300 * time.Millisecond); ; {
			select {
			case <-tick:
				line.draw(text())
			case <-done:
				line.draw("")
				return
			}
		}
	})
	return func() {
		close(done)
		drawing.Wait()
		a.stdout, a.stderr = stdout, stderr
		a.setLog(a.level)
	}
}

func bar(done, all int64) string {
	const width = 20
	share := min(1, float64(done)/float64(max(1, all)))
	return fmt.Sprintf("[%-*s] %3.0f%%", width, strings.Repeat("=", int(share*width)), 100*share)
}

// showTasks shows the progress of batch queries.
func (a *app) showTasks(rc *rdd.Context) (stop func()) {
	began := time.Now()
	return a.showLine(func() string {
		status := rc.Driver().Status()
		if status.Tasks == 0 {
			return ""
		}
		return fmt.Sprintf("%s of %d tasks, %v", bar(int64(status.Done), int64(status.Tasks)), status.Tasks, time.Since(began).Round(time.Second))
	})
}

// trouble says what a stalled pipeline waits for, which table has a failure, or how a rebuild is doing. It is empty if there is none of that.
func trouble(s service.Summary) string {
	switch {
	case s.WaitingSince != nil:
		return fmt.Sprintf("since %s, waiting for %s", s.WaitingSince.Format(time.RFC3339), s.WaitingFor)
	case len(s.Stale) > 0:
		return fmt.Sprintf("since %s, %s cannot be refreshed: %s", s.Stale[0].Since.Format(time.RFC3339), s.Stale[0].Name, s.Stale[0].Error)
	case len(s.Untended) > 0:
		return fmt.Sprintf("since %s, the upkeep of %s has been failing: %s", s.Untended[0].Since.Format(time.RFC3339), s.Untended[0].Name, s.Untended[0].Error)
	case s.Rebuild != nil && s.Rebuild.Error != "":
		return "the rebuild has failed: " + s.Rebuild.Error
	case s.Rebuild != nil:
		r := s.Rebuild
		return fmt.Sprintf("rebuilding: %s %s, %s read", bar(r.Read, r.Read+r.Left), r.Pass, humanize.Comma(r.Read))
	case s.Rejecting != nil:
		return fmt.Sprintf("%s of the last %s records were rejected", humanize.Comma(s.Rejecting.Rejected), humanize.Comma(s.Rejecting.Read))
	}
	return ""
}

// showStatus shows a pipeline's pace, with its progress if it has an end.
func (a *app) showStatus(monitor *service.Monitor, bounded bool) (stop func()) {
	return a.showLine(func() string {
		s := monitor.Status()
		if s.State != service.Running || len(s.Stale)+len(s.Untended) > 0 {
			return strings.TrimSpace(string(s.State) + " " + trouble(s.Summary))
		}
		var rejected int64
		for _, n := range s.Totals.Rejected {
			rejected += n
		}
		text := fmt.Sprintf("batch %d in %v, %s read, %s written, %s rejected, %s behind", s.Batch,
			time.Duration(s.Took*float64(time.Second)).Round(100*time.Microsecond),
			humanize.Comma(s.Totals.Read), humanize.Comma(s.Totals.Written), humanize.Comma(rejected), humanize.Comma(s.Lag))
		if bounded {
			return bar(s.ReadInProcess, s.ReadInProcess+s.Lag) + " " + text
		}
		return text
	})
}
