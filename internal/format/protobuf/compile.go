package protobuf

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io/fs"
	"slices"

	"github.com/bufbuild/protocompile/options"
	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"
)

// Compile returns the descriptor set, for [Open], of a file and of everything that it imports. A file is the text
// of a .proto, or its descriptor in base64, which is how some clients register a schema. The function read
// fetches an import, and returns [fs.ErrNotExist] if there is no such file.
func Compile(name string, text []byte, read func(path string) ([]byte, error)) ([]byte, error) {
	var set descriptorpb.FileDescriptorSet
	seen := map[string]bool{name: true}
	var add func(path string, text []byte) error
	add = func(path string, text []byte) error {
		file, err := parse(path, text)
		if err != nil {
			return err
		}
		for _, imported := range file.Dependency {
			if seen[imported] {
				continue
			}
			seen[imported] = true
			text, err := read(imported)
			if errors.Is(err, fs.ErrNotExist) {
				continue
			}
			if err == nil {
				err = add(imported, text)
			}
			if err != nil {
				return err
			}
		}
		set.File = append(set.File, file)
		return nil
	}
	if err := add(name, text); err != nil {
		return nil, err
	}
	return proto.MarshalOptions{Deterministic: true}.Marshal(&set)
}

// parse parses a file, and leaves checking it to the linker. The parser's own checks would refuse the explicit map
// entries that a registry writes for a schema which was registered as a descriptor.
func parse(path string, text []byte) (*descriptorpb.FileDescriptorProto, error) {
	file := new(descriptorpb.FileDescriptorProto)
	if data, err := base64.StdEncoding.AppendDecode(nil, text); err == nil && proto.Unmarshal(data, file) == nil {
		file.Name = &path
		return file, nil
	}
	problems := reporter.NewHandler(nil)
	tree, err := parser.Parse(path, bytes.NewReader(text), problems)
	if err != nil {
		return nil, err
	}
	parsed, err := parser.ResultFromAST(tree, false, problems)
	if err != nil {
		return nil, err
	}
	file = parsed.FileDescriptorProto()
	eachMessage(file.MessageType, putMapEntriesLast)
	if _, err := options.InterpretUnlinkedOptions(parsed); err != nil {
		return nil, err
	}
	eachMessage(file.MessageType, setEnumDefaults)
	return file, nil
}

func eachMessage(messages []*descriptorpb.DescriptorProto, do func(*descriptorpb.DescriptorProto)) {
	for _, m := range messages {
		do(m)
		eachMessage(m.NestedType, do)
	}
}

// putMapEntriesLast moves the implicit messages of map fields after the other nested messages. Confluent's
// serializers number only the messages that the text declares, so their indexes then match.
func putMapEntriesLast(m *descriptorpb.DescriptorProto) {
	var spelt, implied []*descriptorpb.DescriptorProto
	for _, nested := range m.NestedType {
		if nested.GetOptions().GetMapEntry() {
			implied = append(implied, nested)
		} else {
			spelt = append(spelt, nested)
		}
	}
	m.NestedType = slices.Concat(spelt, implied)
}

// setEnumDefaults interprets the one standard option that the parser cannot, since it does not yet know which types are enums.
func setEnumDefaults(m *descriptorpb.DescriptorProto) {
	for _, f := range m.Field {
		for _, option := range f.GetOptions().GetUninterpretedOption() {
			if f.TypeName != nil && optionName(option) == "default" {
				f.DefaultValue = option.IdentifierValue
			}
		}
	}
}

func optionName(option *descriptorpb.UninterpretedOption) string {
	if len(option.Name) != 1 {
		return ""
	}
	return option.Name[0].GetNamePart()
}
