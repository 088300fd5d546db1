//! The check `memory-fault` in the cluster, under the shipped rights and admission policies.

use plimsoll_suite::*;

#[test]
fn a_memory_fault_shows_on_the_node_and_in_nodes_and_cleanup_removes_it() {
    in_own_cluster(|| {
        let (installation, node, host) = (Installation::from_manifests(), Node::create("a"), Host::plain());
        let before = node.marks();
        host.count_memory_errors(0, 0);
        let agent = installation.start(node, &host, Agent::QUICK);
        node.wait_for_condition("MemoryFault", "False");
        host.count_memory_errors(12, 1);
        node.wait_for_taints(&["plimsoll/memory-fault:NoSchedule"]);
        node.wait_for_condition("MemoryFault", "True");
        assert_eq!(node.condition("MemoryFault")["reason"], "ReplaceRequired");
        wait_to_equal("the Events", "Warning MemoryCorrectedErrors, Warning MemoryFault".to_owned(), || {
            node.events().join(", ")
        });
        agent.stop();

        // A later release's, or a user's own.
        kubectl("taint node a plimsoll/pump-fault=DrainCoolant:NoSchedule");
        let (code, page, _) = outcome(&mut laptop("nodes a"));
        assert_eq!(code, 1);
        for fact in ["memory-fault: problem (ReplaceRequired)", "DIMM B1 (mc0/dimm1)", "plimsoll/pump-fault"]
        {
            assert!(page.contains(fact), "{page}");
        }
        assert!(outcome(&mut laptop("nodes --problems")).1.contains("memory-fault"));

        assert!(stdout(&mut laptop("cleanup")).contains("removed from a: 1 taint,"));
        assert_eq!(node.taints(), ["plimsoll/pump-fault:NoSchedule"]);
        kubectl("taint node a plimsoll/pump-fault-");
        assert_eq!(node.marks(), before);
    });
}
