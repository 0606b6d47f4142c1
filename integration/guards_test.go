package integration

import (
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func link(t *testing.T, target, name string) {
	t.Helper()
	if err := os.Symlink(target, name); err != nil {
		t.Fatal(err)
	}
}

const copySQL = `CREATE TABLE src (user STRING, n INT) USING json OPTIONS (path 'data/in');
CREATE TABLE dst USING json OPTIONS (path 'data/out', partition_by 'user', roll_age '10ms');
INSERT INTO dst SELECT user, n FROM STREAM src;`

func TestALinkMadeAfterTheStartStaysInsideTheAllowedPaths(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		workers, target, link, refusal string
	}{
		"reading":             {"0", "private/secret.jsonl", "data/in/2.jsonl", "--allow-path"},
		"the server's folder": {"0", "data/service", "data/in/2", "own folder"},
		"publishing":          {"0", "private", "data/out/user=bo", "--allow-path"},
		"a worker's segments": {"1", "private", "data/out/_streamd/*/segments", "--allow-path"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := folder(t, "data/in/1.jsonl", `{"user":"ada","n":1}`+"\n", "private/secret.jsonl", `{"user":"secret","n":1}`+"\n", "copy.sql", copySQL)
			s := serve(t, dir, "--workers", c.workers, "--checkpoint", "data/service")
			s.command("submit", "copy.sql", "--interval", "20ms").succeed()
			s.eventually("/api/pipelines/copy", `"written":1`)
			name := filepath.Join(dir, c.link)
			if existing, _ := filepath.Glob(name); len(existing) > 0 {
				name = existing[0]
				if err := os.Rename(name, name+"-before"); err != nil {
					t.Fatal(err)
				}
			}
			link(t, filepath.Join(dir, c.target), name)
			write(t, filepath.Join(dir, "data/in/3.jsonl"), `{"user":"bo","n":2}`+"\n")
			s.await(c.refusal, 1)
			s.signal(syscall.SIGTERM)
			s.wait()
			if read(t, dir+"/data/out/user=secret/*") != "" || len(must(os.ReadDir(dir+"/private"))) != 1 {
				t.Errorf("the pipeline followed the link; the log:\n%s", s.log)
			}
		})
	}
}

func TestLinksBetweenAllowedPathsAreFollowed(t *testing.T) {
	t.Parallel()
	dir := folder(t, "other/1.jsonl", `{"user":"ada","n":1}`+"\n", "copy.sql", strings.Replace(copySQL, "data/out", "not/yet/out", 1), "data/in/.keep", "")
	link(t, filepath.Join(dir, "other/1.jsonl"), filepath.Join(dir, "data/in/1.jsonl"))
	s := serve(t, dir, "--allow-path", "other/1.jsonl", "--allow-path", "not/yet", "--workers", "1")
	s.command("submit", "copy.sql", "--interval", "20ms").succeed()
	s.eventually("/api/pipelines/copy", `"written":1`)
	s.signal(syscall.SIGTERM)
	s.succeed()
	if got := read(t, dir+"/not/yet/out/user=ada/*.jsonl"); got != `{"n":1}`+"\n" {
		t.Errorf("got %q", got)
	}
}

func TestAPostgresSocketOutsideTheAllowedPathsIsRefused(t *testing.T) {
	t.Parallel()
	sockets := must(os.MkdirTemp("", "pg")) //nolint:usetesting // a socket's path must be short
	t.Cleanup(func() { _ = os.RemoveAll(sockets) })
	listener := must(net.Listen("unix", filepath.Join(sockets, ".s.PGSQL.5432")))
	defer listener.Close()
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			t.Error("the server connected to the socket")
			conn.Close()
		}
	}()
	dir := folder(t, "data/in/1.jsonl", oneEvent, "a.sql", `CREATE TABLE src (n INT) USING json OPTIONS (path 'data/in');
		CREATE TABLE names USING postgres OPTIONS (url 'host=`+sockets+` port=5432', table 'names');
		CREATE TABLE dst USING discard;
		INSERT INTO dst SELECT n FROM STREAM src JOIN names USING (n);`)
	serve(t, dir).command("submit", "a.sql").fail(1, "--allow-path")
}

// readableByOthers lists the files below a folder that a user who is not their owner could open.
func readableByOthers(t *testing.T, folder string) (open []string) {
	t.Helper()
	err := filepath.WalkDir(folder, func(path string, e fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case must(e.Info()).Mode()&0o077 == 0 && e.IsDir():
			return fs.SkipDir
		case must(e.Info()).Mode()&0o077 != 0 && !e.IsDir():
			open = append(open, path)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return open
}

// openToAll gives all below a folder the permissions that the first release gave them.
func openToAll(t *testing.T, folder string) {
	t.Helper()
	err := filepath.WalkDir(folder, func(path string, e fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if e.IsDir() {
			return os.Chmod(path, 0o755)
		}
		return os.Chmod(path, 0o644)
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestACheckpointIsPrivateAndOutputKeepsTheUmask(t *testing.T) {
	t.Parallel()
	dir := folder(t, "data/in/1.jsonl", `{"user":"ada","n":1}`+"\nbad\n", "copy.sql", strings.Replace(copySQL, "data/out", "job/out", 1))
	usual := must(os.Stat(must(os.Create(dir + "/usual")).Name())).Mode()
	for _, round := range []string{"new", "made by the first release"} {
		start(t, dir, "streamd", "run", "copy.sql", "--once", "--checkpoint", "job/checkpoint").succeed()
		if open := readableByOthers(t, dir+"/job/checkpoint"); len(open) > 0 {
			t.Errorf("in a checkpoint that is %s, others can read %q", round, open)
		}
		openToAll(t, dir+"/job/checkpoint")
	}
	output := must(filepath.Glob(dir + "/job/out/user=ada/*.jsonl"))
	if len(output) != 1 || must(os.Stat(output[0])).Mode() != usual || must(os.Stat(dir+"/job")).Mode()&0o666 != usual {
		t.Errorf("the output %q does not have the permissions %v", output, usual)
	}
}

func TestAServicesFolderIsPrivate(t *testing.T) {
	t.Parallel()
	dir := folder(t, "data/in/1.jsonl", oneEvent, "copy.sql", copySQL)
	for _, round := range []string{"new", "made by the first release"} {
		s := serve(t, dir)
		if round == "new" {
			s.command("submit", "copy.sql", "--interval", "20ms").succeed()
			s.eventually("/api/pipelines/copy", `"written":1`)
			s.command("pause", "copy").succeed()
		}
		s.eventually("/api/pipelines/copy", `"state":"paused"`)
		s.signal(syscall.SIGTERM)
		s.succeed()
		if open := readableByOthers(t, dir+"/streamd.service"); len(open) > 0 {
			t.Errorf("in a folder that is %s, others can read %q", round, open)
		}
		openToAll(t, dir+"/streamd.service")
	}
}
