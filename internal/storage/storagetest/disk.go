// Package storagetest has a disk in memory that can lose its power.
package storagetest

import (
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"sync"
	"testing/fstest"
	"time"

	"github.com/streamd/streamd/internal/storage"
)

// Disk tells what is synced from what is not. It promises what POSIX does, and that a
// rename is atomic. Paths are relative. It is safe for concurrent use.
type Disk struct {
	mu      sync.Mutex
	boot    int
	live    fstest.MapFS
	durable fstest.MapFS
	pending []change                // the changes that are in live and not yet in durable
	synced  map[*fstest.MapFile]int // bytes
}

// A change gives some paths a file, or none, all at once.
type change map[string]*fstest.MapFile

func (c change) apply(files fstest.MapFS) {
	for name, file := range c {
		files[name] = file
		if file == nil {
			delete(files, name)
		}
	}
}

// NewDisk returns an empty disk.
func NewDisk() *Disk {
	return &Disk{live: fstest.MapFS{}, durable: fstest.MapFS{}, synced: map[*fstest.MapFile]int{}}
}

// Crash cuts the power, which ends every mount. Bytes that were not synced are lost. Each unsynced
// change to a folder is lost too, unless lucky returns true for it.
func (d *Disk) Crash(lucky func() bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, c := range d.pending {
		if lucky() {
			c.apply(d.durable)
		}
	}
	d.boot, d.pending, d.live = d.boot+1, nil, fstest.MapFS{}
	for _, name := range slices.Sorted(maps.Keys(d.durable)) {
		if folder, file := path.Dir(name), *d.durable[name]; folder == "." || d.live[folder] != nil {
			file.Data = file.Data[:d.synced[d.durable[name]]]
			d.live[name], d.synced[&file] = &file, len(file.Data)
		}
	}
	d.durable = maps.Clone(d.live)
}

// Files returns the contents of every file.
func (d *Disk) Files() map[string][]byte {
	d.mu.Lock()
	defer d.mu.Unlock()
	files := map[string][]byte{}
	for name, file := range d.live {
		if !file.Mode.IsDir() {
			files[name] = slices.Clone(file.Data)
		}
	}
	return files
}

// Replace damages or restores a file, durably. With nil it removes it.
func (d *Disk) Replace(name string, data []byte) {
	d.mu.Lock()
	defer d.mu.Unlock()
	c := change{name: nil}
	if data != nil {
		c[name] = &fstest.MapFile{Data: data}
		d.synced[c[name]] = len(data)
	}
	c.apply(d.live)
	c.apply(d.durable)
	d.pending = slices.DeleteFunc(d.pending, func(c change) bool { _, touched := c[name]; return touched })
}

// Call is a system call.
type Call struct {
	Name, Path string
	Writes     bool // it changes the disk, or makes a change durable
	Grows      bool // it needs free space
}

// Mount returns one process's view of the disk. Before each call it asks the gate, which may
// block, or fail the call.
func (d *Disk) Mount(gate func(Call) error) storage.FileSystem {
	d.mu.Lock()
	defer d.mu.Unlock()
	return mount{d, d.boot, gate}
}

type mount struct {
	*Disk
	since int // the value of boot when it was mounted
	gate  func(Call) error
}

var errPower = errors.New("the power was cut")

func (m mount) call(c Call, f func() error) error {
	err := m.gate(c)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.since != m.boot {
		err = errPower
	}
	if err != nil {
		return &fs.PathError{Op: c.Name, Path: c.Path, Err: err}
	}
	return f()
}

func read[T any](m mount, call, name string, f func(fstest.MapFS, string) (T, error)) (v T, err error) {
	err = m.call(Call{Name: call, Path: name}, func() (err error) {
		v, err = f(m.live, name)
		return err
	})
	return v, err
}

func (m mount) Open(name string) (fs.File, error) { return read(m, "open", name, fstest.MapFS.Open) }

func (m mount) Stat(name string) (fs.FileInfo, error) {
	return read(m, "stat", name, fstest.MapFS.Stat)
}

func (m mount) ReadDir(name string) ([]fs.DirEntry, error) {
	return read(m, "list", name, fstest.MapFS.ReadDir)
}

func (m mount) change(c change) {
	c.apply(m.live)
	m.pending = append(m.pending, c)
}

func (m mount) add(call, name string, file func() *fstest.MapFile) error {
	return m.call(Call{Name: call, Path: name, Writes: true, Grows: true}, func() error {
		switch folder := path.Dir(name); {
		case m.live[name] != nil:
			return &fs.PathError{Op: call, Path: name, Err: fs.ErrExist}
		case file() == nil || folder != "." && m.live[folder] == nil:
			return &fs.PathError{Op: call, Path: name, Err: fs.ErrNotExist}
		}
		m.change(change{name: file()})
		return nil
	})
}

func (m mount) Create(name string) (storage.Draft, error) {
	d := draft{m, name, &fstest.MapFile{ModTime: time.Now()}}
	return d, m.add("create", name, func() *fstest.MapFile { return d.file })
}

func (m mount) Mkdir(name string) error {
	return m.add("mkdir", name, func() *fstest.MapFile { return &fstest.MapFile{Mode: fs.ModeDir} })
}

func (m mount) Link(from, to string) error {
	return m.add("link", to, func() *fstest.MapFile { return m.live[from] })
}

func (m mount) take(call, name string, c func(*fstest.MapFile) change) error {
	return m.call(Call{Name: call, Path: name, Writes: true}, func() error {
		if m.live[name] == nil {
			return &fs.PathError{Op: call, Path: name, Err: fs.ErrNotExist}
		}
		m.change(c(m.live[name]))
		return nil
	})
}

func (m mount) Rename(from, to string) error {
	return m.take("rename", from, func(file *fstest.MapFile) change { return change{from: nil, to: file} })
}

func (m mount) Remove(name string) error {
	return m.take("remove", name, func(*fstest.MapFile) change { return change{name: nil} })
}

func (m mount) SyncFolder(folder string) error {
	return m.call(Call{Name: "sync", Path: folder + "/", Writes: true}, func() error {
		m.pending = slices.DeleteFunc(m.pending, func(c change) bool {
			for name := range c {
				if path.Dir(name) == folder {
					c.apply(m.durable)
					return true
				}
			}
			return false
		})
		return nil
	})
}

type draft struct {
	mount
	name string
	file *fstest.MapFile
}

// Write leaves half of p behind if it fails.
func (d draft) Write(p []byte) (int, error) {
	err := d.call(Call{Name: "write", Path: d.name, Writes: true, Grows: true}, func() error { return nil })
	d.mu.Lock()
	defer d.mu.Unlock()
	if err != nil {
		p = p[:len(p)/2]
	}
	d.file.Data = append(d.file.Data, p...)
	return len(p), err
}

func (d draft) Sync() error {
	return d.call(Call{Name: "sync", Path: d.name, Writes: true, Grows: true}, func() error {
		d.synced[d.file] = len(d.file.Data)
		return nil
	})
}

func (draft) Close() error { return nil }
