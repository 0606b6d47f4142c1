package postgres

import (
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/streamd/streamd/connectors/internal/option"
)

// checkSockets refuses a Unix socket outside the paths that a server allows its pipelines, since
// PostgreSQL may let the server's user in there with no password. It runs before each connection,
// because links can change.
func (c Config) checkSockets(parsed *pgconn.Config) error {
	first := &pgconn.FallbackConfig{Host: parsed.Host, Port: parsed.Port}
	for _, server := range append([]*pgconn.FallbackConfig{first}, parsed.Fallbacks...) {
		network, path := pgconn.NetworkAddress(server.Host, server.Port)
		if network != "unix" {
			continue
		}
		if err := c.confinement.Allow(path); err != nil {
			return option.Errorf("url", "names a Unix socket, or no host, and that %v", err)
		}
	}
	return nil
}
