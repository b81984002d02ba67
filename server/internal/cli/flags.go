package cli

import (
	"fmt"
	"math"
	"net"
	"net/netip"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"trestle/proto/keys"
	"trestle/server"
	"trestle/server/internal/human"
	"trestle/server/internal/memory"
)

// readVariables sets each flag that was not given from its variable: --tls-cert from TRESTLE_TLS_CERT, and so on.
func readVariables(cmd *cobra.Command, _ []string) error {
	return setFromVariables(cmd.Flags())
}

func setFromVariables(flags *pflag.FlagSet) (failure error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Name != "help" && failure == nil {
			failure = setFromVariable(flags, flag.Name)
		}
	})
	return failure
}

func setFromVariable(flags *pflag.FlagSet, flag string) error {
	name := "TRESTLE_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
	if value := os.Getenv(name); value != "" && !flags.Changed(flag) {
		if err := flags.Set(flag, value); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

// refuseEmptyFlags keeps a script's unset variable from being taken for a flag that was left out, where the default
// is another account, another server, another key or every table.
func refuseEmptyFlags(cmd *cobra.Command, _ []string) error {
	for _, name := range []string{"connection-string", "from", "to", "s3-endpoint", "identity", "id", "key-file", "token-file", "credential-file", "expires", "role", keyFileFlag, "account", "table", "as", "consumer"} {
		if isGivenEmpty(cmd, name) {
			return fmt.Errorf("--%s is empty", name)
		}
	}
	return nil
}

func isGivenEmpty(cmd *cobra.Command, name string) bool {
	flag := cmd.Flag(name)
	return flag != nil && flag.Changed && flag.Value.String() == ""
}

// checkPort checks a --port whose last node is at the given distance from it.
func checkPort(port, distance int) error {
	if highest := math.MaxUint16 - server.AdminPortOffset - distance; port < 1 || port > highest {
		return fmt.Errorf("--port must be from 1 to %d, not %d", highest, port)
	}
	return nil
}

func checkRanges(cmd *cobra.Command, ranges int) error {
	if cmd.Flags().Changed("ranges") && (ranges < 1 || ranges > keys.MaxEvenSpans) {
		return fmt.Errorf("--ranges must be from 1 to %d, not %d", keys.MaxEvenSpans, ranges)
	}
	return nil
}

const (
	splitSizeUsage = "split a range that grows beyond `SIZE` (default 256MiB, or 16MiB for each replica of a node that has more than 16)"
	// Each range is a Raft group, so a size that was meant as MiB but given in bytes would swamp the nodes.
	minSplitSize human.Bytes = 4 << 10
)

func checkSplitSize(bytes int64) error {
	if bytes != 0 && human.Bytes(bytes) < minSplitSize {
		return fmt.Errorf("--split-size must be at least %v, not %v", minSplitSize, human.Bytes(bytes))
	}
	return nil
}

// isLoopback reports whether only this machine can reach a listener on host.
func isLoopback(host string) (bool, error) {
	addr, err := net.ResolveIPAddr("ip", host)
	if err != nil {
		return false, fmt.Errorf("--host must be an address or a name of this machine, with no port: %w", err)
	}
	return addr.IP.IsLoopback(), nil
}

// trimAll lets a list be written with spaces after its commas.
func trimAll(items []string) (trimmed []string) {
	for _, item := range items {
		if item = strings.TrimSpace(item); item != "" {
			trimmed = append(trimmed, item)
		}
	}
	return trimmed
}

func parseNetworks(items []string) (networks []netip.Prefix, err error) {
	for _, item := range trimAll(items) {
		if addr, err := netip.ParseAddr(item); err == nil {
			networks = append(networks, netip.PrefixFrom(addr, addr.BitLen()))
		} else if network, err := netip.ParsePrefix(item); err == nil {
			networks = append(networks, network.Masked())
		} else {
			return nil, fmt.Errorf("%q is neither an IP address nor a network such as 10.0.0.0/8", item)
		}
	}
	return networks, nil
}

const keepDeletedUsage = "keep deleted and truncated tables for this `DURATION`, such as 36h or 7d, so that they can be undeleted; 0 keeps none"

const memoryUsage = "`SIZE` of memory that a node keeps within (default what fits its container, and at most 1GiB)"

// memorySize is a flag for a node's memory budget. It is 0 if it is not given.
type memorySize human.Bytes

func (s memorySize) Type() string { return "size" }

func (s memorySize) String() string {
	if s == 0 {
		return ""
	}
	return human.Bytes(s).String()
}

func (s *memorySize) Set(text string) error {
	if err := (*human.Bytes)(s).Set(text); err != nil {
		return err
	}
	if *s < memory.Min {
		return fmt.Errorf("a node needs at least %v of memory", human.Bytes(memory.Min))
	}
	return nil
}
