package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"

	"trestle/server/bench"
)

const (
	postgresNodes = 3
	postgresUser  = "bench"
)

// postgresSettings are those of every node. A commit returns once it is on the disks of the primary and of one standby.
// The buffers are as large as a Trestle node's cache, and the log has room enough that no run forces a checkpoint.
var postgresSettings = []string{
	"synchronous_standby_names=ANY 1 (node1, node2)", "synchronous_commit=on", "fsync=on",
	"shared_buffers=256MB", "max_wal_size=8GB", "max_connections=200",
	"listen_addresses=127.0.0.1", "unix_socket_directories=", "lc_messages=C",
}

// findPostgres returns the directory of PostgreSQL's programs.
func (l *lab) findPostgres() (string, error) {
	path, err := exec.LookPath(filepath.Join(l.postgres, "initdb"))
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return "", fmt.Errorf(`PostgreSQL's programs are missing: %w
Install them with "micromamba create -p DIR -c conda-forge postgresql=18", or with "apt-get install postgresql".
Then put DIR/bin, or /usr/lib/postgresql/VERSION/bin, on PATH or in -postgres`, err)
	}
	return filepath.Abs(filepath.Dir(path))
}

// startPostgres runs a primary and two standbys, and returns once both of those count towards the quorum.
func (l *lab) startPostgres(ctx context.Context, s *server) error {
	programs, findErr := l.findPostgres()
	dir, dirErr := filepath.Abs(s.dir)
	attributes, userErr := unprivilegedIn(s.dir)
	if err := errors.Join(findErr, dirErr, userErr); err != nil {
		return err
	}
	command := func(program string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(programs, program), args...)
		// The caller's PG variables could change the settings, or name another server.
		cmd.Env, cmd.Dir, cmd.SysProcAttr = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir}, dir, attributes
		return cmd
	}
	// Any gentler signal has each node write a checkpoint of data that is about to be removed.
	s.endWith = syscall.SIGQUIT
	s.open = func(string) (bench.Store, error) { return postgresStore(s.postgresURL()), nil }
	for node := range postgresNodes {
		name := fmt.Sprint("node", node)
		fill := command("initdb", "--pgdata", name, "--username", postgresUser, "--auth", "trust", "--locale", "C", "--encoding", "UTF8")
		if node > 0 {
			fill = command("pg_basebackup", "--pgdata", name, "--dbname", s.postgresURL()+"&application_name="+name,
				"--write-recovery-conf", "--create-slot", "--slot", name, "--checkpoint", "fast")
		}
		if output, err := fill.CombinedOutput(); errors.Is(err, os.ErrPermission) {
			return fmt.Errorf("%w: PostgreSQL refuses to run as root, so other users must be able to reach %s and %s (see -postgres and -data)", err, programs, l.data)
		} else if err != nil {
			return fmt.Errorf("%s: %w: %s", fill, err, output)
		}
		args := []string{"-D", name, "-p", strconv.Itoa(s.port + node*portStep)}
		for _, setting := range postgresSettings {
			args = append(args, "-c", setting)
		}
		p, err := s.start(command("postgres", args...))
		if err == nil {
			_, err = p.Match(ctx, "database system is ready to accept")
		}
		if err == nil && node > 0 {
			_, err = s.processes[0].Match(ctx, fmt.Sprintf(`standby %q is now a candidate for quorum`, name))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// postgresURL is the primary's.
func (s *server) postgresURL() string {
	return "postgres://" + postgresUser + "@" + s.address(0) + "/postgres?sslmode=disable"
}
