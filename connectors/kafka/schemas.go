package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"

	"github.com/streamd/streamd/internal/format/avro"
)

// withDeleted includes the versions that were deleted softly, under which records may have been written.
const withDeleted = "?deleted=true"

func versionPath(subject string, version int) string {
	return fmt.Sprint(versionsOf(subject), "/", version, withDeleted)
}

func idPath(id uint32, subject string) string {
	if subject == "" {
		return fmt.Sprint("/schemas/ids/", id)
	}
	return fmt.Sprint("/schemas/ids/", id, "?subject=", url.QueryEscape(subject))
}

// at returns the schema at a path whose answer never changes, and waits for a registry that is away.
// The schema is taken to be in the context of the subject.
func (r *registry) at(ctx context.Context, path, subject string) (schema *avro.Schema, err error) {
	known, ok := r.schemas.Load(path)
	if ok {
		return known.(*avro.Schema), nil
	}
	err = r.server.Persist(ctx, func() (err error) {
		_, schema, err = r.fetch(ctx, path, subject)
		return err
	})
	if err == nil {
		r.schemas.Store(path, schema)
	}
	return schema, err
}

// byID returns the schema that an id means in the records of a subject. Each context has its own ids,
// and the registry finds the context from the subject.
func (r *registry) byID(ctx context.Context, id uint32, subject string) (*avro.Schema, error) {
	schema, err := r.at(ctx, idPath(id, subject), subject)
	if is(err, errNotFound, errForbidden) {
		// A serializer may name its subjects after records, and not after topics.
		schema, err = r.at(ctx, idPath(id, contextOf(subject)), subject)
		if err == nil {
			r.schemas.Store(idPath(id, subject), schema)
		}
	}
	if errors.Is(err, errForbidden) {
		// Redpanda forbids an id that it lacks. That is the record's fault if this user may read the subject.
		_, listErr := r.versions(ctx, subject)
		if listErr == nil {
			return nil, unusable{errors.New("the schema registry lacks it, or has it only under subjects that this user may not read")}
		}
	}
	return schema, err
}

func (r *registry) versions(ctx context.Context, subject string) (versions []int, err error) {
	err = r.server.Persist(ctx, func() error { return r.call(ctx, versionsOf(subject)+withDeleted, nil, &versions) })
	slices.Sort(versions)
	return versions, err
}

// withDefaults gives a schema the fields that it lacks. Each has the default of the subject's
// first version to give it one, so that no later version changes what a replay reads.
func (r *registry) withDefaults(ctx context.Context, schema *avro.Schema, subject string) (*avro.Schema, error) {
	versions, err := r.versions(ctx, subject)
	if !answered(err) {
		return nil, err
	}
	for _, version := range versions {
		other, err := r.at(ctx, versionPath(subject, version), subject)
		if !answered(err) {
			return nil, err
		}
		if err == nil {
			schema = schema.WithDefaults(other)
		}
	}
	return schema, nil
}

func (r *registry) latest(ctx context.Context, subject string) (uint32, *avro.Schema, error) {
	return r.fetch(ctx, versionsOf(subject)+"/latest", subject)
}

// register returns the id of a schema, which it adds to the subject unless it is there.
func (r *registry) register(ctx context.Context, subject, text string) (uint32, error) {
	var answer stored
	// Looking first needs only the right to read.
	err := r.call(ctx, "/subjects/"+url.PathEscape(subject), &stored{Schema: text}, &answer)
	if errors.Is(err, errNotFound) {
		err = r.call(ctx, versionsOf(subject), &stored{Schema: text}, &answer)
	}
	return answer.ID, err
}

func (r *registry) fetch(ctx context.Context, path, subject string) (uint32, *avro.Schema, error) {
	var texts []string
	id, err := r.gather(ctx, path, subject, map[string]bool{}, &texts)
	if err != nil {
		return 0, nil, err
	}
	schema, err := avro.Parse(texts...)
	if err != nil {
		return 0, nil, unusable{err}
	}
	return id, schema, nil
}

// gather appends a schema to texts, after those that it refers to. A reference is in the context of
// the schema that makes it.
func (r *registry) gather(ctx context.Context, path, subject string, seen map[string]bool, texts *[]string) (uint32, error) {
	var s stored
	err := r.call(ctx, path, nil, &s)
	if err != nil {
		return 0, err
	}
	if s.Type != "" && s.Type != "AVRO" {
		return 0, unusable{fmt.Errorf("the schema is %.20q, and only Avro is read", s.Type)}
	}
	parent := cmp.Or(contextOf(s.Subject), subject) // the registry may have found it in another context
	for _, ref := range s.References {
		referred := inContextOf(parent, ref.Subject)
		path := versionPath(referred, ref.Version)
		if seen[path] {
			continue
		}
		seen[path] = true
		_, err := r.gather(ctx, path, referred, seen, texts)
		switch { // these two errors must not pass for answers about the schema itself
		case errors.Is(err, errNotFound):
			return 0, unusable{fmt.Errorf("it refers to version %d of the subject %q, which the schema registry lacks", ref.Version, referred)}
		case errors.Is(err, errForbidden):
			return 0, fmt.Errorf("a schema refers to the subject %q, which this user may not read; allow it in the schema registry", referred)
		case err != nil:
			return 0, err
		}
	}
	*texts = append(*texts, s.Schema)
	return s.ID, nil
}
