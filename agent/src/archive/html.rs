//! What the HTML pages share. Their templates are in `agent/templates`, and escape every value but `STYLE`.

/// The style sheet of every page.
pub(crate) const STYLE: &str = include_str!("page.css");
/// The first lines of every page. Their Content Security Policy blocks scripts and requests, whatever
/// follows.
pub(crate) const START: &str = include_str!("../../templates/start.html");

/// The heading of a page, which `base.html` shows.
pub(crate) struct Header<'a> {
    pub(crate) title: &'a str,
    pub(crate) subtitle: &'a str,
    /// Shows the title in red.
    pub(crate) is_alarm: bool,
}
