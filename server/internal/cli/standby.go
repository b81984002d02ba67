package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/server/internal/human"
	"trestle/server/internal/operator"
	"trestle/server/internal/standby"
)

func newStandbyCommand() *cobra.Command {
	o := new(clusterOptions)
	cmd := &cobra.Command{
		Use:   "standby",
		Short: "Have a cluster at another site follow this one, and take its place",
		Long: `A standby is a second cluster that copies a primary and then keeps up with it. It serves reads, and refuses writes
until it is promoted. Each command finds its cluster as "trestle cluster" does, and says whether that is the primary or the standby.`,
		Example: `  (umask 077; trestle standby link --join east1:10002 > link.json)
  trestle standby follow --join west1:10002 --link-file link.json
  trestle standby status --join west1:10002
  trestle standby promote --join west1:10002`,
	}
	o.register(cmd)
	return group(cmd, o.newLinkCommand(), o.newFollowCommand(), o.newStandbyStatusCommand(), o.newPromoteCommand(), o.newDemoteCommand(), o.newRevokeCommand())
}

func (o *clusterOptions) newLinkCommand() *cobra.Command {
	var nodes []string
	cmd := &cobra.Command{
		Use:   "link",
		Short: "On the primary: print a credential with which one standby can follow it",
		Long: `Print a credential with which one standby can follow this cluster, until "trestle standby revoke" ends it.
It allows nothing else, but what it lets a standby read is every entity and every account's keys. It cannot be printed again.

The standby connects to the cluster port, which is a node's --port plus 2. It needs to reach only one of the nodes that the link names.`,
		Example: "  (umask 077; trestle standby link > link.json)",
		Args:    cobra.NoArgs,
		RunE: o.connected(func(cmd *cobra.Command, _ []string, c *operator.Client) error {
			credential, err := c.CreateLink(cmd.Context(), trimAll(nodes))
			if err != nil {
				return err
			}
			notef(cmd, "Made link %s. Keep its credential safe: it can read all data, and the accounts' keys.", credential.Link)
			notef(cmd, "The standby's nodes must be able to open TCP connections to at least one of %s.", human.Safe(strings.Join(credential.Addresses, ", ")))
			return printJSON(cmd.OutOrStdout(), standby.FileOf(credential))
		}),
	}
	cmd.Flags().StringSliceVar(&nodes, "via", nil, "the nodes as the standby reaches them, as `HOST:PORT,...` with each one's --port (default all, as they know each other)")
	return cmd
}

func (o *clusterOptions) newRevokeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "revoke LINK",
		Short: "On the primary: end a link, and free the changes that were kept for it",
		Long:  `End a link. Its standby keeps what it has and can still be promoted. To follow again, that needs a new link and a new copy.`,
		Args:  cobra.ExactArgs(1),
		RunE: o.connected(func(cmd *cobra.Command, args []string, c *operator.Client) error {
			if err := c.RevokeLink(cmd.Context(), args[0]); err != nil {
				return err
			}
			return o.printf(cmd, map[string]string{"revoked": args[0]}, "Link %s is revoked.", args[0])
		}),
	}
}

func (o *clusterOptions) newFollowCommand() *cobra.Command {
	var path string
	cmd := withYes("let a copy replace what the cluster has, without asking", &cobra.Command{
		Use:   "follow --link-file FILE",
		Short: "On the standby: copy the primary, and then keep up with it",
		Long: `Make this cluster a standby. It copies the primary and then keeps up with it by itself, so the command returns at once.

The cluster must have no accounts, as "trestle init --no-account" leaves it, or else be demoted or a standby already.
After a planned switch-over, and with a new link to the same primary, it goes on from what it has.`,
		Args: cobra.NoArgs,
		RunE: o.connected(func(cmd *cobra.Command, _ []string, c *operator.Client) error {
			credential, err := readLinkFile(path)
			if err != nil {
				return err
			}
			resp, err := c.Follow(cmd.Context(), credential, false)
			if resp.GetNeedsReplace() {
				if err := confirm(cmd, "A copy of the primary will replace all of this cluster's accounts and tables, for good. Follow?"); err != nil {
					return fmt.Errorf("this cluster may have writes that the primary lacks, and following would delete them; %w", err)
				}
				resp, err = c.Follow(cmd.Context(), credential, true)
			}
			if err != nil {
				return err
			}
			how := "It is copying that first"
			if resp.Resumes {
				how = "It goes on from what it has"
			}
			result := map[string]any{"primary": credential.Primary, "link": credential.Link, "copying": !resp.Resumes}
			return o.printf(cmd, result, `This cluster is now a standby of cluster %s. %s: see "trestle standby status".`, credential.Primary, how)
		}),
	})
	cmd.Flags().StringVar(&path, "link-file", "", "`FILE` with what \"trestle standby link\" printed on the primary (required)")
	return cmd
}

func readLinkFile(path string) (*clusterpb.LinkCredential, error) {
	if path == "" {
		return nil, errors.New(`give --link-file, with what "trestle standby link" printed on the primary`)
	}
	content, err := readSecret(path, "")
	if err != nil {
		return nil, fmt.Errorf("read the link: %w", err)
	}
	credential, err := standby.ParseLinkFile([]byte(content))
	if err != nil {
		return nil, fmt.Errorf("cannot use %s: %w", path, err)
	}
	return credential, nil
}

func (o *clusterOptions) newDemoteCommand() *cobra.Command {
	return withYes("go ahead without asking", &cobra.Command{
		Use:   "demote",
		Short: "On the primary: stop all writes, so that a standby can take over and lose none",
		Long: `Stop this cluster's writes, as the first step of a planned switch-over. It goes on serving reads, and its standbys.
Then run "trestle standby promote" on the standby or, to call the switch-over off, on this cluster.`,
		Args: cobra.NoArgs,
		RunE: o.connected(func(cmd *cobra.Command, _ []string, c *operator.Client) error {
			resp, err := c.Site(cmd.Context(), false)
			if err != nil {
				return err
			}
			if !resp.Site.ReadOnly() {
				if err := confirm(cmd, "Cluster %s will refuse every write. Demote it?", resp.Cluster); err != nil {
					return fmt.Errorf("a demoted cluster refuses every write; %w", err)
				}
			}
			if resp, err = c.Demote(cmd.Context()); err != nil {
				return err
			}
			return o.printf(cmd, standby.StatusOf(resp), `Cluster %s is demoted, and refuses writes. Run "trestle standby promote" on its standby.`, resp.Cluster)
		}),
	})
}

type promotionView struct {
	Cluster string `json:"cluster"`
	// Moment is the primary's.
	Moment   *time.Time `json:"moment"`
	Lossless bool       `json:"lossless"`
}

func (o *clusterOptions) newPromoteCommand() *cobra.Command {
	return withYes("go ahead without asking, even if writes would be lost", &cobra.Command{
		Use:   "promote",
		Short: "On the standby: make it the primary, as the old one was at one moment",
		Long: `Make this standby writable, as its primary was at one moment, which is printed. No batch or transaction is half there.

If the primary is demoted and answers, this waits for its last write, and nothing is lost. Otherwise the writes after that moment are, so it asks first.
On a demoted primary, it lets that take writes again.`,
		Args: cobra.NoArgs,
		RunE: o.connected(func(cmd *cobra.Command, _ []string, c *operator.Client) error {
			before, err := c.CatchUp(cmd.Context())
			if err != nil {
				return err
			}
			risk, err := riskOfPromotion(before)
			if err != nil {
				return err
			}
			if risk != "" {
				if err := confirm(cmd, "%s%s. Promote?", strings.ToUpper(risk[:1]), risk[1:]); err != nil {
					return fmt.Errorf("%s; %w", risk, err)
				}
			}
			after, err := c.Promote(cmd.Context(), risk == "")
			if err != nil {
				return err
			}
			result := promotionView{after.Cluster, standby.MomentOf(after.Site.LastSync()), after.Site.Lossless}
			switch moment := entity.Ticks(after.Site.Synced); {
			case before.Site.Mode == clusterpb.Site_MODE_DEMOTED:
				return o.printf(cmd, result, "Cluster %s takes writes again.", after.Cluster)
			case after.Site.Foreign:
				return o.printf(cmd, result, "Cluster %s is a primary, with what it had when it began to follow or was recovered. That is no one moment of the cluster that it followed.", after.Cluster)
			case !before.Site.ReadOnly():
				return o.printf(cmd, result, "Cluster %s is a primary already. It was promoted as of %v.", after.Cluster, moment)
			case result.Lossless:
				return o.printf(cmd, result, "Cluster %s is now the primary, as the old one was at %v. No write was lost.", after.Cluster, moment)
			default:
				return o.printf(cmd, result, "Cluster %s is now the primary, as the old one was at %v. It has no later write.", after.Cluster, moment)
			}
		}),
	})
}

// riskOfPromotion returns "" if that is certain to lose nothing and to leave one primary, or has begun already.
func riskOfPromotion(resp *clusterpb.GetSiteResponse) (string, error) {
	switch site, successor := resp.Site, standby.Successor(resp.Site, resp.Links); {
	case site == nil:
		return "", errors.New("this cluster is a primary, and has never been a standby: name the standby's nodes with --join")
	case site.Mode == clusterpb.Site_MODE_DEMOTED && successor != "":
		return fmt.Sprintf("the standby %s has been promoted in this cluster's place, so both would take writes", successor), nil
	case site.Mode == clusterpb.Site_MODE_DEMOTED:
		return "if a standby of this cluster has been promoted, both would take writes", nil
	case site.Mode != clusterpb.Site_MODE_FOLLOWING:
		return "", nil
	case site.Promotable() == 0:
		return "", errors.New(standby.ErrNoCopy.Message)
	case site.Foreign:
		return fmt.Sprintf("there is no whole copy of cluster %s, so its writes would be lost but for what this cluster had when it began to follow or was recovered", site.Credential.Primary), nil
	case cmp.Or(resp.Primary.GetSuccessor(), resp.Cluster) != resp.Cluster:
		return fmt.Sprintf("the primary's other standby %s has been promoted already, so both would take writes", resp.Primary.Successor), nil
	case operator.HasAll(resp):
		return "", nil
	case resp.Primary == nil && site.Demotion != 0:
		return fmt.Sprintf("the primary was demoted, but no longer answers on the link: if it has taken writes again, after %v, they would be lost", entity.Ticks(site.Promotable())), nil
	case resp.Primary == nil:
		return fmt.Sprintf("the primary does not answer on the link, so any writes that it took after %v would be lost", entity.Ticks(site.Promotable())), nil
	default:
		return `the primary still takes writes, which this cluster would never get ("trestle standby demote" there stops them)`, nil
	}
}
