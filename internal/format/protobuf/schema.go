// Package protobuf reads and writes Protocol Buffers' binary encoding, straight from and to
// columns. A message's descriptor is compiled once, against the columns in use.
//
// The compilation follows the columns, and not the descriptor. So a message that contains itself is read only
// as deep as a column's type goes, and a field that no column holds is skipped.
package protobuf

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/streamd/streamd/internal/suggest"
)

type (
	// Message describes one type of message.
	Message = protoreflect.MessageDescriptor
	field   = protoreflect.FieldDescriptor
)

// Schema is a .proto file and those that it imports. It is safe for concurrent use.
type Schema struct {
	files *protoregistry.Files
	main  protoreflect.FileDescriptor
}

// Open reads a FileDescriptorSet, as [Compile] and protoc make one. Its last file is the main one.
//
// An import may be missing, as those that only define options often are. A field whose type
// it would have defined is an error once a column needs it.
func Open(descriptors []byte) (*Schema, error) {
	var set descriptorpb.FileDescriptorSet
	if proto.Unmarshal(descriptors, &set) != nil || len(set.File) == 0 {
		return nil, errors.New("it is not a descriptor set, as protoc --descriptor_set_out writes one")
	}
	l := linker{given: map[string]*descriptorpb.FileDescriptorProto{}, begun: map[string]bool{}}
	for _, file := range set.File {
		l.given[file.GetName()] = file
	}
	for _, file := range set.File {
		if err := l.link(file.GetName()); err != nil {
			return nil, err
		}
	}
	main, err := l.files.FindFileByPath(set.File[len(set.File)-1].GetName())
	return &Schema{&l.files, main}, err
}

// linker resolves the names of types, in each file after those that it imports.
type linker struct {
	given map[string]*descriptorpb.FileDescriptorProto
	begun map[string]bool
	files protoregistry.Files
}

func (l *linker) link(path string) error {
	if _, err := l.files.FindFileByPath(path); err == nil {
		return nil
	}
	file := l.given[path]
	if file == nil {
		file = builtIn(path)
	}
	if file == nil {
		return nil
	}
	if l.begun[path] {
		return fmt.Errorf("%s imports itself", path)
	}
	l.begun[path] = true
	for _, imported := range file.Dependency {
		if err := l.link(imported); err != nil {
			return err
		}
	}
	file.Service, file.Extension, file.SourceCodeInfo = nil, nil, nil
	lenient := protodesc.FileOptions{AllowUnresolvable: true}
	linked, err := lenient.New(file, &l.files)
	if err == nil && file.Edition != nil { // whose feature message_encoding counts only once the fields' types are known
		linked, err = lenient.New(protodesc.ToFileDescriptorProto(linked), &l.files)
	}
	if err == nil {
		err = l.files.RegisterFile(linked)
	}
	if err != nil {
		return fmt.Errorf("%s: %s", path, reason(err))
	}
	return nil
}

// reason is the text of an error from the Protobuf library, which varies the space after its prefix on purpose.
func reason(err error) string {
	return strings.TrimSpace(strings.TrimPrefix(err.Error(), "proto:"))
}

// Named returns a message by its full name, or by the last part of that name if only one message has it. With no name it returns
// the main file's outermost message, if there is just one. Its errors are worded to follow "the name".
func (s *Schema) Named(name string) (Message, error) {
	if outermost := s.outermost(); name == "" && len(outermost) == 1 {
		return outermost[0], nil
	}
	name = strings.TrimPrefix(name, ".")
	if m := s.message(protoreflect.FullName(name)); m != nil {
		return m, nil
	}
	var all []string
	s.files.RangeFiles(func(file protoreflect.FileDescriptor) bool {
		all = appendNames(all, file.Messages())
		return true
	})
	slices.Sort(all)
	ending := slices.DeleteFunc(slices.Clone(all), func(full string) bool { return !strings.HasSuffix(full, "."+name) })
	if len(ending) == 1 {
		return s.message(protoreflect.FullName(ending[0])), nil
	}
	if len(ending) > 1 {
		return nil, fmt.Errorf("must be the full name of one of %s", strings.Join(ending, ", "))
	}
	if hint := suggest.Hint(name, all); name != "" && hint != "" {
		return nil, fmt.Errorf("names no message of the schema%s", hint)
	}
	return nil, fmt.Errorf("must name one of the schema's messages: %.500s", strings.Join(appendNames(nil, s.main.Messages()), ", "))
}

// outermost returns the main file's top-level messages that are not part of another.
func (s *Schema) outermost() (messages []Message) {
	used := map[Message]bool{}
	var mark func(m, top Message)
	mark = func(m, top Message) {
		for i := range m.Fields().Len() {
			if part := m.Fields().Get(i).Message(); part != top {
				used[part] = true
			}
		}
		for i := range m.Messages().Len() {
			mark(m.Messages().Get(i), top)
		}
	}
	for i := range s.main.Messages().Len() {
		top := s.main.Messages().Get(i)
		mark(top, top)
		messages = append(messages, top)
	}
	return slices.DeleteFunc(messages, func(m Message) bool { return used[m] })
}

func (s *Schema) message(name protoreflect.FullName) Message {
	found, _ := s.files.FindDescriptorByName(name)
	m, _ := found.(Message)
	return m
}

func appendNames(names []string, messages protoreflect.MessageDescriptors) []string {
	for i := range messages.Len() {
		if m := messages.Get(i); !m.IsMapEntry() {
			names = appendNames(append(names, string(m.FullName())), m.Messages())
		}
	}
	return names
}

// At returns the message that a registry's serializer names by its indexes: its place in the main file,
// and then in each message around it. No indexes stand for the first message.
func (s *Schema) At(indexes ...int) (m Message, err error) {
	if len(indexes) == 0 {
		indexes = []int{0}
	}
	among := s.main.Messages()
	for _, i := range indexes {
		if i < 0 || i >= among.Len() || among.Get(i).IsMapEntry() {
			return nil, fmt.Errorf("it has no message at the indexes %v", indexes)
		}
		m = among.Get(i)
		among = m.Messages()
	}
	return m, nil
}

// IndexesOf is the reverse of At. It fails for a message of an imported file.
func (s *Schema) IndexesOf(m Message) (indexes []int, err error) {
	if m.ParentFile() != s.main {
		return nil, fmt.Errorf("%s is in an imported file, and not in the schema itself", m.FullName())
	}
	for inside := true; inside; m, inside = m.Parent().(Message) {
		indexes = append(indexes, m.Index())
	}
	slices.Reverse(indexes)
	return indexes, nil
}

// checkDefined fails for a field whose type is in none of the schema's files.
func checkDefined(f field) error {
	var missing protoreflect.Descriptor
	switch {
	case f.Message() != nil && f.Message().IsPlaceholder():
		missing = f.Message()
	case f.Enum() != nil && f.Enum().IsPlaceholder():
		missing = f.Enum()
	default:
		return nil
	}
	err := fmt.Errorf("its type %s is not defined", strings.TrimPrefix(string(missing.FullName()), "*."))
	imports := f.ParentFile().Imports()
	for i := range imports.Len() {
		if imports.Get(i).IsPlaceholder() {
			err = fmt.Errorf("%w, and the import %q was not found", err, imports.Get(i).Path())
		}
	}
	return err
}
