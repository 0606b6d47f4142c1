package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"slices"

	"github.com/streamd/streamd/internal/format/avro"
	"github.com/streamd/streamd/internal/format/protobuf"
)

// schema is a parsed schema from a registry. Its format says which of the last three fields is set.
type schema struct {
	id     uint32
	guid   string // empty if the registry has none
	format Format

	avro     *avro.Schema
	protobuf *protobuf.Schema
	text     string // of a JSON Schema
}

// schemaTypes gives the API's name for each format that has schemas. Avro is its default.
var schemaTypes = map[Format]string{Avro: "", Protobuf: "PROTOBUF", JSONSchema: "JSON"}

func (s *schema) checkFormat(wanted Format) error {
	if s.format != wanted {
		return fmt.Errorf("it is for the format '%s', and not '%s'", s.format, wanted)
	}
	return nil
}

// imported is a schema that another refers to, under a name.
type imported struct{ name, text string }

// parseSchema reads a schema, given those that it refers to, each after its own references.
func parseSchema(s stored, imports []imported) (parsed *schema, err error) {
	parsed = &schema{id: s.ID, guid: s.GUID}
	switch s.Type {
	case "", "AVRO":
		var texts []string
		for _, i := range imports {
			texts = append(texts, i.text)
		}
		parsed.format = Avro
		parsed.avro, err = avro.Parse(append(texts, s.Schema)...)
	case schemaTypes[Protobuf]:
		var set []byte
		set, err = protobuf.Compile("the schema", []byte(s.Schema), func(path string) ([]byte, error) {
			if at := slices.IndexFunc(imports, func(i imported) bool { return i.name == path }); at >= 0 {
				return []byte(imports[at].text), nil
			}
			return nil, fs.ErrNotExist
		})
		parsed.format = Protobuf
		if err == nil {
			parsed.protobuf, err = protobuf.Open(set)
		}
	case schemaTypes[JSONSchema]:
		parsed.format, parsed.text = JSONSchema, s.Schema
	default:
		err = fmt.Errorf("the schema is %.20q, and only Avro, Protobuf and JSON are read", s.Type)
	}
	return parsed, err
}

// withDeleted includes the versions that were deleted softly, under which records may have been written.
const withDeleted = "?deleted=true"

func versionPath(subject string, version int) string {
	return fmt.Sprint(versionsOf(subject), "/", version, withDeleted)
}

func idPath(id, subject string) string {
	if subject == "" {
		return "/schemas/ids/" + id
	}
	return "/schemas/ids/" + id + "?subject=" + url.QueryEscape(subject)
}

// at fetches and caches the schema at a path whose answer never changes, and waits while the registry is unreachable. The schema's
// references are resolved in the context of the subject.
func (r *registry) at(ctx context.Context, path, subject string) (s *schema, err error) {
	known, ok := r.schemas.Load(path)
	if ok {
		return known.(*schema), nil
	}
	err = r.server.Persist(ctx, func() (err error) {
		s, err = r.fetch(ctx, path, subject)
		return err
	})
	if err == nil {
		r.schemas.Store(path, s)
	}
	return s, err
}

// byID returns the schema that an id means in the records of a subject.
func (r *registry) byID(ctx context.Context, id schemaID, subject string) (s *schema, err error) {
	if id.isGUID() {
		s, err = r.at(ctx, "/schemas/guids/"+id.String(), subject)
		if errors.Is(err, errNoSuchCall) {
			return nil, unusable{errors.New("the schema registry does not know schemas by GUID")}
		}
	} else {
		s, err = r.byNumber(ctx, id.String(), subject)
	}
	if errors.Is(err, errForbidden) {
		// Redpanda answers 403 for an unknown id. If this user may read the subject, the cause is the record and not a missing permission.
		_, listErr := r.versions(ctx, subject)
		if listErr == nil {
			return nil, unusable{errors.New("the schema registry lacks it, or has it only under subjects that this user may not read")}
		}
	}
	return s, err
}

// byNumber is byID for a numeric id. Each context has its own ids, and the registry finds the context from the subject.
func (r *registry) byNumber(ctx context.Context, id, subject string) (*schema, error) {
	s, err := r.at(ctx, idPath(id, subject), subject)
	if is(err, errNotFound, errForbidden) {
		// A serializer may name its subjects after records, and not after topics.
		s, err = r.at(ctx, idPath(id, contextOf(subject)), subject)
		if err == nil {
			r.schemas.Store(idPath(id, subject), s)
		}
	}
	return s, err
}

func (r *registry) versions(ctx context.Context, subject string) (versions []int, err error) {
	err = r.server.Persist(ctx, func() error { return r.call(ctx, versionsOf(subject)+withDeleted, nil, &versions) })
	slices.Sort(versions)
	return versions, err
}

type inSubject struct {
	*schema
	subject string
}

// history returns the subject's versions that have the same format as the schema of, oldest first. The result is cached for each schema.
func (r *registry) history(ctx context.Context, of *schema, subject string) (schemas []*schema, err error) {
	if known, ok := r.histories.Load(inSubject{of, subject}); ok {
		return known.([]*schema), nil
	}
	versions, err := r.versions(ctx, subject)
	if !answered(err) {
		return nil, err
	}
	for _, version := range versions {
		s, err := r.at(ctx, versionPath(subject, version), subject)
		if !answered(err) {
			return nil, err
		}
		if err == nil && s.format == of.format {
			schemas = append(schemas, s)
		}
	}
	r.histories.Store(inSubject{of, subject}, schemas)
	return schemas, nil
}

// withDefaults adds to an Avro schema the fields that other versions of its subject have. Each field takes its default from the
// first version that gives one, so that a later version cannot change what a replay reads.
func (r *registry) withDefaults(ctx context.Context, s *schema, subject string) (*avro.Schema, error) {
	if known, ok := r.completed.Load(inSubject{s, subject}); ok {
		return known.(*avro.Schema), nil
	}
	versions, err := r.history(ctx, s, subject)
	if err != nil {
		return nil, err
	}
	complete := s.avro
	for _, version := range versions {
		complete = complete.WithDefaults(version.avro)
	}
	r.completed.Store(inSubject{s, subject}, complete)
	return complete, nil
}

func (r *registry) latest(ctx context.Context, subject string) (*schema, error) {
	return r.fetch(ctx, versionsOf(subject)+"/latest", subject)
}

// register returns the ids of a schema, which it adds to the subject unless it is there.
func (r *registry) register(ctx context.Context, subject string, s stored) (id uint32, guid string, err error) {
	var answer stored
	// Looking first needs only the right to read.
	err = r.call(ctx, "/subjects/"+url.PathEscape(subject), &s, &answer)
	if errors.Is(err, errNotFound) {
		err = r.call(ctx, versionsOf(subject), &s, &answer)
	}
	return answer.ID, answer.GUID, err
}

func (r *registry) fetch(ctx context.Context, path, subject string) (*schema, error) {
	var imports []imported
	s, err := r.gather(ctx, path, subject, map[string]bool{}, &imports)
	if err != nil {
		return nil, err
	}
	parsed, err := parseSchema(s, imports)
	if err != nil {
		return nil, unusable{err}
	}
	return parsed, nil
}

// gather fetches a schema, and appends the schemas that it refers to, each after its own references. A reference is resolved in the
// context of the schema that makes it.
func (r *registry) gather(ctx context.Context, path, subject string, seen map[string]bool, imports *[]imported) (s stored, err error) {
	err = r.call(ctx, path, nil, &s)
	if err != nil || s.Type == schemaTypes[JSONSchema] { // a JSON Schema is never parsed, so its references are not needed
		return s, err
	}
	parent := cmp.Or(contextOf(s.Subject), subject) // the registry may have found it in another context
	for _, ref := range s.References {
		referred := inContextOf(parent, ref.Subject)
		path := versionPath(referred, ref.Version)
		if seen[path] {
			continue
		}
		seen[path] = true
		other, err := r.gather(ctx, path, referred, seen, imports)
		switch { // reword these two, so that the caller does not take them for errors about the referring schema
		case errors.Is(err, errNotFound):
			return s, unusable{fmt.Errorf("it refers to version %d of the subject %q, which the schema registry lacks", ref.Version, referred)}
		case errors.Is(err, errForbidden):
			return s, fmt.Errorf("a schema refers to the subject %q, which this user may not read; allow it in the schema registry", referred)
		case err != nil:
			return s, err
		}
		*imports = append(*imports, imported{ref.Name, other.Schema})
	}
	return s, nil
}
