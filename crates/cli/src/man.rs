//! One manual page for all the commands. clap's own would point to a page for each.

use std::io::{self, Write};

use clap::Command;
use clap_mangen::Man;

fn section(command: &Command, render: fn(&Man, &mut dyn Write) -> io::Result<()>) -> String {
    let mut text = Vec::new();
    // Writing to memory cannot fail.
    let _ = render(&Man::new(command.clone()), &mut text);
    String::from_utf8_lossy(&text).into_owned()
}

pub(crate) fn page(top: &Command) -> String {
    let mut page = section(top, Man::render_title) + &section(top, Man::render_name_section);
    page += &section(top, Man::render_synopsis_section);
    add_commands(top, &mut page);
    page + &section(top, Man::render_extra_section).replace(".SH EXTRA", ".SH \"EXIT STATUS\"")
}

fn add_commands(parent: &Command, page: &mut String) {
    for command in parent.get_subcommands().filter(|command| command.get_name() != "help") {
        if command.has_subcommands() {
            add_commands(command, page);
            continue;
        }
        let heading = format!(".SH \"{}\"", command.get_bin_name().unwrap_or_default());
        *page +=
            &section(command, Man::render_description_section).replace(".SH DESCRIPTION", &heading);
        *page += &section(command, Man::render_options_section).replace(".SH ", ".SS ");
    }
}
