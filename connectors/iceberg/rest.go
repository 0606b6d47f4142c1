package iceberg

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"

	"github.com/apache/iceberg-go"

	"github.com/streamd/streamd/internal/retry"
)

// restCatalog speaks Iceberg's REST protocol.
type restCatalog struct {
	Config
	client    *restClient
	namespace []string
	name      string

	mu         sync.Mutex
	prefix     string            // the start of every path except /v1/config; empty until that has been fetched
	properties map[string]string // the client settings from /v1/config
}

func newRESTCatalog(c Config) *restCatalog {
	parts := strings.Split(c.Table, ".")
	return &restCatalog{Config: c, client: newRESTClient(c), namespace: parts[:len(parts)-1], name: parts[len(parts)-1]}
}

// paths returns the URL paths of the catalog's namespaces, and of the tables in this table's namespace.
func (r *restCatalog) paths(ctx context.Context) (namespaces, tables string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.prefix == "" {
		var answer struct{ Defaults, Overrides map[string]string }
		path := "/v1/config"
		if r.Warehouse != "" {
			path += "?warehouse=" + url.QueryEscape(r.Warehouse)
		}
		if err := r.client.persist(ctx, http.MethodGet, path, nil, &answer); err != nil {
			return "", "", err
		}
		r.properties = merged(answer.Defaults, answer.Overrides)
		r.prefix = strings.TrimSuffix("/v1/"+r.properties["prefix"], "/")
	}
	namespaces = r.prefix + "/namespaces"
	var levels []string
	for _, level := range r.namespace {
		levels = append(levels, url.PathEscape(level))
	}
	separator := cmp.Or(r.properties["namespace-separator"], "%1F") // it comes escaped
	return namespaces, namespaces + "/" + strings.Join(levels, separator) + "/tables", nil
}

func (r *restCatalog) load(ctx context.Context) (*table, error) {
	_, tables, err := r.paths(ctx)
	if err != nil {
		return nil, err
	}
	var answer struct {
		Metadata    json.RawMessage
		Config      map[string]string
		Credentials []struct {
			Prefix string
			Config map[string]string
		} `json:"storage-credentials"`
	}
	err = r.client.persist(ctx, http.MethodGet, tables+"/"+url.PathEscape(r.name), nil, &answer)
	if statusOf(err) == http.StatusNotFound {
		return nil, errNoTable
	} else if err != nil {
		return nil, err
	}
	given := merged(r.properties, answer.Config)
	for _, credentials := range answer.Credentials {
		if strings.HasPrefix(credentials.Prefix, "s3") {
			given = merged(given, credentials.Config)
			break
		}
	}
	return parseTable(answer.Metadata, r.with(given))
}

// with fills in the settings for S3 that the user has left to the catalog.
func (c Config) with(given map[string]string) Config {
	c.S3.Region = cmp.Or(c.S3.Region, given["s3.region"], given["client.region"])
	if c.S3.AccessKey == "" {
		c.S3.AccessKey, c.S3.SecretKey, c.S3.SessionToken = given["s3.access-key-id"], given["s3.secret-access-key"], given["s3.session-token"]
	}
	// Under streamd serve, a pipeline's catalog must not be able to send the server's own S3 keys to an endpoint of its choice.
	if c.confinement == nil || c.S3.AccessKey != "" {
		c.S3.Endpoint = cmp.Or(c.S3.Endpoint, given["s3.endpoint"])
	}
	return c
}

// object is a JSON object in a request.
type object = map[string]any

func (r *restCatalog) create(ctx context.Context, schema *iceberg.Schema, spec iceberg.PartitionSpec) error {
	namespaces, tables, err := r.paths(ctx)
	if err != nil {
		return err
	}
	post := func(path string, request object) error {
		err := r.client.persist(ctx, http.MethodPost, path, request, nil)
		if statusOf(err) == http.StatusConflict { // it exists
			return nil
		}
		return err
	}
	properties := map[string]string{
		"format-version": strconv.Itoa(writtenVersion),
		maxAgeProperty:   maxAgeOfNew,
		"write.metadata.delete-after-commit.enabled": "true",
	}
	request := object{"name": r.name, "schema": schema, "partition-spec": spec, "properties": properties}
	err = post(tables, request)
	if statusOf(err) != http.StatusNotFound {
		return err
	}
	for i := range r.namespace {
		if err := post(namespaces, object{"namespace": r.namespace[:i+1], "properties": object{}}); err != nil {
			return err
		}
	}
	return post(tables, request)
}

func (r *restCatalog) commit(ctx context.Context, base *table, c change) error {
	_, tables, err := r.paths(ctx)
	if err != nil {
		return err
	}
	var current *int64
	if base.current != nil {
		current = &base.current.ID
	}
	request := object{"identifier": object{"namespace": r.namespace, "name": r.name}, "updates": c.updates(base), "requirements": []object{
		{"type": "assert-table-uuid", "uuid": base.UUID},
		{"type": "assert-ref-snapshot-id", "ref": mainBranch, "snapshot-id": current},
		{"type": "assert-current-schema-id", "current-schema-id": base.SchemaID},
		{"type": "assert-last-assigned-field-id", "last-assigned-field-id": base.LastColumnID},
	}}
	err = r.client.try(ctx, http.MethodPost, tables+"/"+url.PathEscape(r.name), request, nil)
	if statusOf(err) == http.StatusConflict {
		return retry.Passing{Err: fmt.Errorf("%w: %w", errOvertaken.Err, err), Quiet: true}
	}
	return err
}

func (c change) updates(base *table) (updates []object) {
	const justAdded = -1
	if c.schema != nil {
		updates = append(updates,
			object{"action": "add-schema", "schema": c.schema, "last-column-id": max(base.LastColumnID, c.schema.HighestFieldID())},
			object{"action": "set-current-schema", "schema-id": justAdded})
	}
	if c.snapshot != nil {
		branch := object{}
		for setting, value := range base.Refs[mainBranch] {
			branch[setting] = value
		}
		updates = append(updates,
			object{"action": "add-snapshot", "snapshot": c.snapshot},
			merged(branch, object{"action": "set-snapshot-ref", "ref-name": mainBranch, "type": "branch", "snapshot-id": c.snapshot.ID}))
	}
	if c.properties != nil {
		updates = append(updates, object{"action": "set-properties", "updates": c.properties})
	}
	for _, id := range c.expired { // older catalogs take only one at a time
		updates = append(updates, object{"action": "remove-snapshots", "snapshot-ids": []int64{id}})
	}
	return updates
}
