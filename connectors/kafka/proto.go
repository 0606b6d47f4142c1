package kafka

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/streamd/streamd/connectors/internal/option"
	"github.com/streamd/streamd/internal/format/protobuf"
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/sql/table"
)

// loadProto returns the descriptor set of the option proto, which names such a set or a .proto file.
func loadProto(spec table.Spec) ([]byte, error) {
	o := &option.Reader{Spec: spec}
	path := o.Path("proto")
	if path == "" || o.Err != nil {
		return nil, o.Err
	}
	contents, err := o.Confinement.ReadFile(path)
	if err != nil {
		return nil, optionError("proto", "must name a .proto file or a descriptor set: %v", withoutPath(err))
	}
	if !strings.EqualFold(filepath.Ext(path), ".proto") {
		return contents, nil
	}
	var folders []string
	for _, folder := range o.List("proto_path") {
		folders = append(folders, storage.Resolve(o.Dir, folder))
	}
	folders = append(folders, filepath.Dir(path))
	set, err := protobuf.Compile(importPath(path, folders), contents, func(imported string) (text []byte, err error) {
		err = fs.ErrNotExist
		for i := 0; i < len(folders) && errors.Is(err, fs.ErrNotExist) && filepath.IsLocal(imported); i++ {
			text, err = o.Confinement.ReadFile(filepath.Join(folders[i], imported))
		}
		return text, err
	})
	if err != nil {
		return nil, optionError("proto", "cannot be read: %v", err)
	}
	return set, nil
}

// importPath returns the name by which other .proto files would import the file at path.
func importPath(path string, folders []string) string {
	for _, folder := range folders {
		if name, err := filepath.Rel(folder, path); err == nil && filepath.IsLocal(name) {
			return filepath.ToSlash(name)
		}
	}
	return path
}

// protosOf returns the messages of the option proto for the values and the keys that are in Protobuf.
func protosOf(o *option.Reader, format, keyFormat Format) (value, key protobuf.Message) {
	if o.Options["proto"] == "" {
		return nil, nil
	}
	if format != Protobuf && keyFormat != Protobuf {
		o.Note(optionError("proto", "needs format 'protobuf' or key_format 'protobuf'"))
	}
	set := o.Loaded
	if set == nil {
		var err error
		set, err = loadProto(o.Spec)
		o.Note(err)
	}
	schema, err := protobuf.Open(set)
	if err != nil {
		o.Note(optionError("proto", "cannot be read: %v", err))
		return nil, nil
	}
	named := func(name string, format Format) protobuf.Message {
		if format != Protobuf {
			return nil
		}
		message, err := schema.Named(o.Options[name])
		if err != nil {
			o.Note(optionError(name, "%v", err))
		}
		return message
	}
	return named("message", format), named("key_message", keyFormat)
}
