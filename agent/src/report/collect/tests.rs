use super::pod_logs::is_chosen;
use crate::config::Settings;

#[test]
fn by_default_the_logs_are_the_operators_and_our_own() {
    let mut settings = Settings::default();
    settings.namespace = Some("ours".to_owned());
    let is_taken = |folder| is_chosen(folder, &settings);
    let operators = ["gpu-operator_nvidia-dcgm-x_1", "nvidia-gpu-operator_gpu-operator-x_1"];
    assert!(operators.into_iter().chain(["ours_plimsoll-x_1"]).all(is_taken));
    assert!(
        !["ours_a_1", "a_plimsoll-x_1", "gpu-operator_train_1", "a_nvidia-x_1"].into_iter().any(is_taken)
    );
}
