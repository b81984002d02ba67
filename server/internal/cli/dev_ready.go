package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"trestle/client"
	"trestle/proto/tablepb"
	"trestle/server"
	"trestle/server/internal/devcluster"
)

// devView is what "trestle dev --json" prints.
type devView struct {
	ConnectionString string                    `json:"connection_string"`
	Accounts         map[string]devAccountView `json:"accounts"`
	Nodes            []devNodeView             `json:"nodes"`
	Console          string                    `json:"console"`
	TLSCA            string                    `json:"tls_ca,omitempty"`
	TokenFile        string                    `json:"token_file,omitempty"`
}

type devAccountView struct {
	Endpoint               string `json:"endpoint"`
	ConnectionString       string `json:"connection_string"`
	DomainConnectionString string `json:"domain_connection_string"`
}

type devNodeView struct {
	// Address is what --join takes.
	Address string `json:"address"`
	REST    string `json:"rest"`
	GRPC    string `json:"grpc"`
	PID     int    `json:"pid"`
}

func (o *devOptions) viewOf(r devcluster.Running) devView {
	nodes := r.NodeInfos()
	view := devView{Accounts: map[string]devAccountView{}, Console: r.ConsoleURL(), TLSCA: r.CertFile, TokenFile: r.TokenFile}
	for _, a := range r.AllAccounts() {
		byDomain := client.Account{Name: a.Name, Key: a.Keys[0], TableEndpoint: r.DomainURL(a.Name)}
		view.Accounts[a.Name] = devAccountView{nodes[0].RESTURL() + "/" + a.Name, o.form.text(a.Name, a.Keys[0], nodes), byDomain.ConnectionString()}
	}
	for i, node := range nodes {
		view.Nodes = append(view.Nodes, devNodeView{node.Address, node.RESTURL(), node.GRPCURL(), r.PIDs[i]})
	}
	view.ConnectionString = view.Accounts[tablepb.DevAccount].ConnectionString
	return view
}

// announce ends with the one line of standard output, for which scripts wait. Its notices have no key but the published one.
func (o *devOptions) announce(cmd *cobra.Command, r devcluster.Running, private bool) error {
	view := o.viewOf(r)
	if !private {
		notef(cmd, "Warning: the development account's key is published, so whoever can reach this port can read and change everything.")
	}
	if r.Faults.Any() {
		notef(cmd, "%s", describeFaults(r.Faults))
	}
	location := "in " + o.DataDir
	if o.inMemory {
		location = "in memory"
	}
	notef(cmd, "Trestle is ready, with its data %s. Ctrl-C stops it.", location)
	notef(cmd, "Its console is at %s", view.Console)
	for _, a := range r.AllAccounts()[1:] {
		notef(cmd, "The account %s is at %s, and for .NET at %s", a.Name, view.Accounts[a.Name].Endpoint, r.DomainURL(a.Name))
	}
	notef(cmd, "For .NET, use %s", view.Accounts[tablepb.DevAccount].DomainConnectionString)
	if o.json {
		return printJSONLine(cmd.OutOrStdout(), view)
	}
	return printLine(cmd, view.ConnectionString)
}

func newDevReadyCommand() *cobra.Command {
	var port int
	cmd := &cobra.Command{
		Use:   "ready",
		Short: `Succeed if this machine's "trestle dev" is ready`,
		Long: `Succeed if this machine's "trestle dev" serves requests, and has its accounts and its seed.
It is the health check for a container, since the image has no other program.`,
		Example: "  trestle dev ready --port 20002",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := checkPort(port, 0); err != nil {
				return err
			}
			if err := devcluster.Probe(cmd.Context(), port); err != nil {
				return fmt.Errorf("not ready: %w", err)
			}
			return nil
		},
	}
	cmd.Flags().IntVar(&port, "port", server.DefaultPort, "the `PORT` that it serves REST on")
	return cmd
}
