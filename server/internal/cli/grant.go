package cli

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"trestle/proto/clusterpb"
	"trestle/server/internal/operator"
)

// grantOptions has the commands of "trestle grant".
type grantOptions struct {
	clusterOptions
	principalFlags
	ofCluster      bool
	subject, group string
}

func newGrantCommand() *cobra.Command {
	o := new(grantOptions)
	cmd := &cobra.Command{
		Use:   "grant",
		Short: "Give roles to the subjects and groups that bearer tokens name",
		Long: `Give a subject or a group a role in an account, as "trestle key" describes them. A token has every role of its subject and its groups.
With --cluster in place of ACCOUNT, the role is an operator's, for the console.
These commands find the cluster, and prove who is calling, as "trestle cluster" does.`,
		Example: `  trestle grant create shop --subject system:serviceaccount:shop:checkout --role writer --table Orders
  trestle grant create --cluster --group on-call --role monitor
  trestle grant list shop
  trestle grant revoke shop --subject system:serviceaccount:shop:checkout`,
	}
	o.clusterOptions.register(cmd)
	cmd.PersistentFlags().BoolVar(&o.ofCluster, "cluster", false, "in place of ACCOUNT, for operators' roles in the console")
	return group(cmd, o.newCreateCommand(), o.newListCommand(), o.newRevokeCommand())
}

// inAccount completes a command that takes ACCOUNT or --cluster. For the cluster, run is given "".
func (o *grantOptions) inAccount(cmd *cobra.Command, run func(cmd *cobra.Command, account string, c *operator.Client) error) *cobra.Command {
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if o.ofCluster && len(args) == 0 || !o.ofCluster && len(args) == 1 && args[0] != "" {
			return nil
		}
		return misuse(cmd, errors.New("give either one ACCOUNT or --cluster"))
	}
	cmd.RunE = o.connected(func(cmd *cobra.Command, args []string, c *operator.Client) error { return run(cmd, cmp.Or(args...), c) })
	return cmd
}

func (o *grantOptions) registerHolder(cmd *cobra.Command) {
	cmd.Flags().StringVar(&o.subject, "subject", "", "the `SUBJECT`, just as tokens have it")
	cmd.Flags().StringVar(&o.group, "group", "", "the `GROUP`, just as tokens have it")
}

func (o *grantOptions) holder() (clusterpb.Principal_Kind, string, error) {
	switch {
	case (o.subject == "") == (o.group == ""):
		return 0, "", errors.New("give either --subject or --group")
	case o.subject != "":
		return clusterpb.Principal_KIND_SUBJECT, o.subject, nil
	default:
		return clusterpb.Principal_KIND_GROUP, o.group, nil
	}
}

func (o *grantOptions) roles() []clusterpb.Principal_Role {
	if o.ofCluster {
		return clusterpb.ClusterRoles()
	}
	return clusterpb.AccountRoles()
}

func describeGrant(account string, p *clusterpb.Principal) string {
	role, place := "", "the cluster"
	if p.Role != clusterpb.Principal_ROLE_UNSPECIFIED {
		role = " of the role " + p.Role.Label()
	}
	if account != "" {
		place = "the account " + account
	}
	return fmt.Sprintf("grant%s to the %s %.255q in %s", role, p.Kind.Label(), p.Name, place)
}

func (o *grantOptions) newCreateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create ACCOUNT|--cluster --subject SUBJECT|--group GROUP --role ROLE",
		Short: "Give a subject or a group a role",
		Long:  "Give a subject or a group a role. If it has that role already, the new tables and expiry replace the old. Its other roles stay.",
	}
	o.registerHolder(cmd)
	o.principalFlags.register(cmd.Flags(), listRoles(clusterpb.AccountRoles())+", or with --cluster "+listRoles(clusterpb.ClusterRoles()))
	o.registerTables(cmd.Flags())
	return o.inAccount(cmd, func(cmd *cobra.Command, account string, c *operator.Client) error {
		kind, name, err := o.holder()
		if err != nil {
			return err
		}
		p, err := o.principal(kind, name, o.roles())
		if err == nil {
			err = c.AddPrincipal(cmd.Context(), account, p)
		}
		if err != nil {
			return err
		}
		view, line := viewPrincipal(account, p, nil), "Made a "+describeGrant(account, p)
		if len(p.Tables) > 0 {
			line += ", only for " + view.tables()
		}
		if p.Expires != 0 {
			line += ", until " + view.expiry()
		}
		return o.printf(cmd, view, "%s.", line)
	})
}

func (o *grantOptions) newListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list ACCOUNT|--cluster", Short: "List the subjects' and the groups' roles"}
	return o.inAccount(cmd, func(cmd *cobra.Command, account string, c *operator.Client) error {
		views, err := listPrincipals(cmd, c, account, false)
		if err != nil {
			return err
		}
		rows := [][]any{{"SUBJECT", "GROUP", "ROLE", "EXPIRES", "TABLES"}}
		for _, v := range views {
			rows = append(rows, []any{v.Subject, v.Group, v.Role, v.expiry(), v.tables()})
		}
		if o.ofCluster {
			for i, row := range rows {
				rows[i] = row[:len(row)-1]
			}
		}
		return summaryForm{o.json}.print(cmd, rows, views)
	})
}

func (o *grantOptions) newRevokeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "revoke ACCOUNT|--cluster --subject SUBJECT|--group GROUP", Short: "Take a subject's or a group's roles away, at once"}
	o.registerHolder(cmd)
	cmd.Flags().StringVar(&o.role, "role", "", "take away only this `ROLE` (default all)")
	return o.inAccount(cmd, func(cmd *cobra.Command, account string, c *operator.Client) (err error) {
		p := new(clusterpb.Principal)
		if p.Kind, p.Name, err = o.holder(); err == nil && o.role != "" {
			p.Role, err = parseRole(o.role, o.roles())
		}
		if err != nil {
			return err
		}
		return o.revoke(cmd, c, account, p, describeGrant(account, p), "grant list "+cmp.Or(account, "--cluster"))
	})
}
