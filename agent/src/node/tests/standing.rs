use super::{agent::HARD, *};
use crate::node::watch::standing;

#[test]
fn a_true_condition_or_a_taint_is_an_earlier_agents_problem() {
    let later = NOW + Duration::from_secs(60);
    let adopted = Verdict::new(
        GPU,
        State::Problem,
        "Adopted",
        "the Node had this taint when the agent started".to_owned(),
        later,
    );
    let from_condition = Verdict { action: None, ..problem(GPU) };
    for (words, expected) in [
        ("", vec![]),
        ("/future-fault:NoSchedule /by-a-user:NoSchedule gpu-fault:NoSchedule", vec![]),
        (HARD, vec![adopted.clone()]),
        ("/gpu-fault:PreferNoSchedule", vec![adopted.clone()]),
        (&format!("{GPU} {HARD}"), vec![from_condition.clone()]),
        (&format!("{CPU} {GPU}"), vec![problem(CPU), from_condition]),
    ] {
        assert_eq!(standing(&node(words), later), expected, "{words}");
    }
    for status in ["False", "Unknown"] {
        for (taint, expected) in [("", vec![]), (HARD, vec![adopted.clone()])] {
            let mut node = node(&format!("{GPU} {taint}"));
            status.clone_into(&mut node.status.as_mut().unwrap().conditions.as_mut().unwrap()[0].status);
            assert_eq!(standing(&node, later), expected, "{status} {taint}");
        }
    }
}

#[test]
fn what_others_may_have_written_is_made_printable_and_bounded() {
    let mut node = node(GPU);
    let condition = &mut node.status.as_mut().unwrap().conditions.as_mut().unwrap()[0];
    condition.reason = Some("a\u{1b}[2Jb".to_owned());
    condition.message = Some("é\u{1b}".repeat(50_000));
    let [verdict] = &standing(&node, NOW)[..] else { panic!() };
    assert!(!verdict.reason.contains('\u{1b}') && !verdict.message.contains('\u{1b}'));
    assert!((1000..5000).contains(&verdict.message.chars().count()));
}
